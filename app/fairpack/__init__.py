"""Fairpack packs GPUs tightly and shares them fairly. Every module is internal."""

import os
from importlib import metadata

# Our products of arrays are small, and idle BLAS threads spin. This must precede numpy's import.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

__all__ = ["__version__"]
__version__ = metadata.version("fairpack")
