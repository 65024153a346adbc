"""Whose turn it is on each GPU type, while GPUs are too few for all who wait."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from fairpack.engine.quotas.books import Books
from fairpack.engine.quotas.holding import NodeHold
from fairpack.engine.quotas.queue import Queue, State
from fairpack.engine.quotas.reach import Shape
from fairpack.engine.quotas.supply import Supply
from fairpack.fairness.account import Account, Standing
from fairpack.fairness.settings import Mode
from fairpack.model.pod import Pod
from fairpack.placement.arrays import Bools

_AMPLE_SHAPES = 8
"""Once so many of the foremost shapes have ample room, a type counts as uncontended."""

Planned = Mapping[tuple[str, frozenset[str], str | None], Collection[str]]
"""The types that the solver used, by tenant, usable types and speed profile."""


class Front(NamedTuple):
    """The foremost waiting pods that fit on a type now."""

    queue: Queue
    standing: Standing
    size: float
    row: int
    """A node with room for them. The answer stands until it changes."""
    is_last_room: bool
    found_at: int


class Turns:
    """An answer is kept until a node gains room, its own evidence changes, or the next tick."""

    def __init__(self, books: Books, supply: Supply, hold: NodeHold) -> None:
        self._books, self._supply, self._hold = books, supply, hold
        self.planned: Planned = {}
        self.unwoken: dict[str, Pod] = {}
        """Pods whose turn has come, and that kube-scheduler should try."""
        self._fronts: dict[str, tuple[int, Front | None]] = {}
        self._called: dict[Queue, float] = {}

    def front(self, gpu_type: str) -> Front | None:
        gain = self._supply.last_gain(gpu_type)
        seen_gain, front = self._fronts.get(gpu_type, (-1, None))
        if seen_gain != gain or (front and not self._stands(front, gpu_type)):
            front = self._find_front(gpu_type)
            self._fronts[gpu_type] = gain, front
        return front

    def forget_fronts(self) -> None:
        self._fronts.clear()

    def call(self, queue: Queue, refused: Pod | None = None) -> None:
        """Room is being kept for the queue, which has `turn_seconds` to take it."""
        if queue not in self._called and queue.state is State.READY:
            self.unwoken[queue.head.uid] = queue.head
        # An older pod's first try shows that kube-scheduler has yet to get as far as this queue.
        is_backlog = refused and not refused.was_refused and refused.created <= queue.head.created
        if is_backlog or queue not in self._called:
            self._called[queue] = self._books.clock()

    def tick(self) -> None:
        """Sets aside the pods that had room and did not take it, such as for want of a volume."""
        books = self._books
        self.forget_fronts()
        for uid in books.blocked.overdue():
            books.blocked.cancel(uid)
            books.update(uid)
        for queue, since in list(self._called.items()):
            if not queue or queue.served_at >= since or not self.has_room(queue):
                del self._called[queue]
            elif books.clock() - since >= books.settings.turn_seconds:
                del self._called[queue]
                for uid in list(queue.pods):
                    books.blocked.start(uid)
                    books.update(uid)

    def has_room(self, queue: Queue) -> bool:
        return any(self._room(queue, name).any() for name in queue.usable(self._supply.reach))

    def wanted(self, queue: Queue) -> Collection[str]:
        """The types that the queue's oldest pod would take. Only at the gate is it choosy."""
        books, profile = self._books, queue.shape.profile
        usable = queue.usable(self._supply.reach)
        if (
            profile is None
            or queue.state is not State.GATED
            or queue.key.gang in books.gangs
            or books.clock() - queue.head.created >= books.settings.steering_seconds
        ):
            return usable
        planned = self.planned.get((queue.key.tenant, frozenset(usable), profile), ())
        allowed = [n for n, size in usable.items() if not queue.account.broken_cap({n: size.gpus})]
        return books.catalog.steered(profile, allowed, planned)

    def _stands(self, front: Front, gpu_type: str) -> bool:
        account, now = front.queue.account, self._books.clock()
        return bool(
            front.queue
            and self._books.inventory.fleet.changed_at[front.row] <= front.found_at
            and account.standing(gpu_type, front.size, now) is front.standing
            and not account.broken_cap({gpu_type: front.size})
        )

    def _find_front(self, gpu_type: str) -> Front | None:
        reach, ample = self._supply.reach, set[Shape]()
        waiting_gpus = None
        for standing, queue, size in self._contenders(gpu_type):
            if queue.shape in ample or not self._supply.likely_room(queue.shape, gpu_type).any():
                continue
            waiting_gpus = waiting_gpus or sum(each.gpus(reach) for each in self._active_queues())
            if self._has_ample_room(queue, waiting_gpus):
                ample.add(queue.shape)
                if len(ample) == _AMPLE_SHAPES:
                    break
            elif len(rows := self._room(queue, gpu_type).nonzero()[0]):
                version = self._books.inventory.fleet.version
                return Front(queue, standing, size, int(rows[-1]), len(rows) == 1, version)
        return None

    def _contenders(self, gpu_type: str) -> Iterator[tuple[Standing, Queue, float]]:
        """By standing, then by the tenant's usage, then by priority and age."""
        most_free = self._supply.most_free(gpu_type)
        reach, now = self._supply.reach, self._books.clock()
        usages: dict[Account, float] = {}
        ranked = []
        for queue in self._active_queues() if most_free else ():
            size, account = queue.usable(reach).get(gpu_type), queue.account
            if size and size.least_free < most_free:
                if account not in usages:
                    usages[account] = account.usage(now)
                standing = account.standing(gpu_type, size.gpus, now)
                rank = standing, usages[account], -queue.key.priority, queue.head.created
                ranked.append((rank, queue, size.gpus))
        for (standing, *_), queue, gpus in sorted(ranked, key=lambda entry: entry[0]):
            if not queue.account.broken_cap({gpu_type: gpus}) and gpu_type in self.wanted(queue):
                yield standing, queue, gpus

    def _active_queues(self) -> Iterator[Queue]:
        for queue in self._books.queues.values():
            if queue.state is not State.BLOCKED and queue.account.mode is not Mode.OFF:
                yield queue

    def _has_ample_room(self, queue: Queue, waiting_gpus: float) -> bool:
        """Whether it would still find room if every other waiting pod went first."""
        supply, usable = self._supply, queue.usable(self._supply.reach)
        for name in self.wanted(queue):
            if not queue.account.broken_cap({name: usable[name].gpus}):
                waiting_gpus -= float(supply.free(name) @ supply.likely_room(queue.shape, name))
                if waiting_gpus <= 0:
                    return True
        return False

    def _room(self, queue: Queue, gpu_type: str) -> Bools:
        rows = self._supply.room(queue.shape, gpu_type)
        if (held := self._hold.row_closed_to(queue)) is not None:
            rows[held] = False
        return rows
