"""Which tenant may take which GPU type now."""
