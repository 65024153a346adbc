"""The terms of `fgd-priced`. Each is in whole GPUs, and none has a constant for any one trace."""
