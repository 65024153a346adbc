"""The inventory, reservations, and the decision that joins fairness and placement."""

from fairpack.engine.engine import Engine

__all__ = ["Engine"]
