"""The deadlines of what kube-scheduler has told us but the API server has not yet confirmed."""

from collections.abc import Callable, Iterator
from itertools import takewhile


class Deadlines:
    """UIDs that each have the same time to live, so the oldest are always first."""

    def __init__(self, clock: Callable[[], float], seconds: float) -> None:
        self._clock, self._seconds = clock, seconds
        self._ends: dict[str, float] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._ends)

    def __contains__(self, uid: str) -> bool:
        return uid in self._ends

    def __len__(self) -> int:
        return len(self._ends)

    def start(self, uid: str) -> None:
        self._ends.pop(uid, None)
        self._ends[uid] = self._clock() + self._seconds

    def cancel(self, uid: str) -> bool:
        """Whether it was running."""
        return self._ends.pop(uid, None) is not None

    def overdue(self) -> list[str]:
        now = self._clock()
        return list(takewhile(lambda uid: self._ends[uid] <= now, self._ends))
