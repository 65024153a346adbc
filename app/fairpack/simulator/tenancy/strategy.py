"""The ways of sharing a cluster that the simulator compares."""

from enum import StrEnum


class Strategy(StrEnum):
    BLIND_FIFO = "blind-fifo"
    """No quotas; any type with room, at random."""
    FASTEST_FIFO = "fastest-fifo"
    """No quotas; the job's fastest type with room."""
    STATIC = "static"
    """The same, within a cap of the tenant's weight share of each type."""
    FAIR = "fair"
    GATES = "gates"
