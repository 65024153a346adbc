"""Fairpack packs GPUs tightly and shares them fairly. Every module is internal."""

from importlib import metadata

__all__ = ["__version__"]
__version__ = metadata.version("fairpack")
