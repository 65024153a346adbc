"""MIG geometry: a card is a row of memory slots, and an instance takes a run of them."""

from dataclasses import dataclass

MAX_SLOTS = 8


@dataclass(frozen=True, slots=True)
class MigInstance:
    profile: str
    start: int
    size: int

    @property
    def mask(self) -> int:
        """One bit for each slot that the instance takes."""
        return ((1 << self.size) - 1) << self.start


@dataclass(frozen=True, slots=True)
class MigProfile:
    name: str
    memory_mib: int
    cores: int
    """Percent of the card's compute."""
    slices: int
    """Compute slices: the 3 of `3g.20gb`."""
    size: int
    """Memory slots."""
    starts: tuple[int, ...]

    def at(self, start: int) -> MigInstance:
        return MigInstance(self.name, start, self.size)
