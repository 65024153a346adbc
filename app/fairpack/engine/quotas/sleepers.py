"""Pods refused for quota. No cluster event marks their turn, so they have to be woken."""

from collections.abc import Callable
from typing import NamedTuple

from fairpack.engine.quotas.books import Books
from fairpack.engine.quotas.limits import Limits
from fairpack.engine.quotas.queue import Queue
from fairpack.engine.quotas.supply import Supply
from fairpack.fairness.settings import Mode
from fairpack.model.pod import Pod


class _Barred(NamedTuple):
    types: frozenset[str]
    rows: frozenset[int]


class Sleepers:
    def __init__(self, books: Books, supply: Supply, limits: Callable[[Pod], Limits]) -> None:
        self._books, self._supply, self._limits = books, supply, limits
        self._refused: dict[str, tuple[int, _Barred]] = {}
        """With the fleet's version at the time."""

    def add(self, uid: str, limits: Limits) -> None:
        barred = _Barred(frozenset(limits.types), frozenset(limits.rows))
        self._refused[uid] = self._books.inventory.fleet.version, barred

    def discard(self, uid: str) -> None:
        self._refused.pop(uid, None)

    def due(self) -> list[Pod]:
        """Those with room that was barred or absent when they were refused, by usage and age."""
        books = self._books
        openings: dict[tuple[Queue, _Barred], int] = {}
        due: list[tuple[Queue, Pod]] = []
        for uid, (version, barred) in list(self._refused.items()):
            if (queue := books.queue_of.get(uid)) is None:
                self.discard(uid)
                continue
            if (queue, barred) not in openings:
                openings[queue, barred] = self._last_opening(queue, books.pods[uid], barred)
            if openings[queue, barred] > version:
                due.append((queue, books.pods[uid]))
        usage = {account: account.usage(books.clock()) for account in {q.account for q, _ in due}}
        due.sort(key=lambda each: (usage[each[0].account], -each[1].priority, each[1].created))
        return [pod for _, pod in due]

    def _last_opening(self, queue: Queue, pod: Pod, barred: _Barred) -> int:
        """The fleet's version at which the pod last gained room that it may take."""
        fleet, latest = self._books.inventory.fleet, 0
        limits = self._limits(pod) if queue.account.mode is Mode.ENFORCE else Limits()
        for name in queue.usable(self._supply.reach).keys() - limits.types.keys():
            rows = self._supply.room(queue.shape, name)
            rows[list(limits.rows)] = False
            if (rows if name in barred.types else rows[list(barred.rows)]).any():
                return fleet.version + 1
            latest = max(latest, int(fleet.gained_at[rows].max(initial=0)))
        return latest
