"""Which node and card strand the least GPU."""
