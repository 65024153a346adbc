"""The decision: which GPU types and nodes a pod may take now. Fairness narrows, placement picks."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from fairpack.engine.deadlines import Deadlines
from fairpack.engine.quotas import refusals
from fairpack.engine.quotas.books import Books, gang_of
from fairpack.engine.quotas.holding import NodeHold
from fairpack.engine.quotas.queue import Queue
from fairpack.engine.quotas.reach import Shape, narrowed
from fairpack.engine.quotas.supply import Supply
from fairpack.engine.quotas.turns import Front, Turns
from fairpack.fairness.account import NEGLIGIBLE_GPUS, Account
from fairpack.fairness.settings import Mode
from fairpack.model.allocation import Allocation
from fairpack.model.pod import Pod
from fairpack.model.refusal import Refusal
from fairpack.model.request import Request
from fairpack.placement.arrays import Bools

Find = Callable[[Request, Bools | None], Allocation | None]
"""Placement's choice for a request, among some rows or all."""

_CLEARED_SECONDS = 300
"""Long enough for a preemption's victims to stop."""


class Bar(NamedTuple):
    refusal: Refusal
    beneficiary: Queue | None = None


@dataclass(slots=True)
class Limits:
    """What a pod may not take."""

    types: dict[str, Bar] = field(default_factory=dict)
    rows: dict[int, Bar] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.types or self.rows)


class Admission:
    def __init__(self, books: Books, supply: Supply, turns: Turns, hold: NodeHold) -> None:
        self._books, self._supply, self._turns, self._hold = books, supply, turns, hold
        self.cleared = Deadlines(books.clock, _CLEARED_SECONDS)
        """Pods whose turn was granted already, at the gate or by a preemption."""
        self.observed_refusals: Counter[str] = Counter()
        """By tenant in `observe` mode: the placements that `enforce` would not have made."""
        self._asleep: dict[str, int] = {}
        """Pods refused for quota, each with the fleet's version at the time."""
        self._barred: dict[str, frozenset[str]] = {}

    def admit(self, pod: Pod, find: Find) -> Allocation | Refusal | None:
        """None when there is no room, quota or not."""
        account = self._books.account_for(pod.namespace)
        self.forget(pod.uid)
        if account.mode is Mode.OFF or not pod.request.claims:
            return find(pod.request, None)
        limits = self.limits(pod)
        if account.mode is Mode.OBSERVE:
            allocation = find(pod.request, None)
            if allocation and self._bar_on(allocation, limits):
                self.observed_refusals[account.tenant.name] += 1
            return allocation
        if not self._books.is_profile_known(pod.speed_profile):
            return refusals.unknown_profile(self._books.settings.speed_profiles)
        if not limits and pod.speed_profile is None:
            return find(pod.request, None)
        rows = self._open_rows(limits)
        for request in self.choices(pod, limits):
            if allocation := find(request, rows):
                return allocation
        return self._refuse(pod, limits, find) if limits else None

    def limits(self, pod: Pod) -> Limits:
        books, limits = self._books, Limits()
        account = books.account_for(pod.namespace)
        if account.tenant.caps or account.tenant.total_cap is not None:
            for name, size in self._supply.reach.sizes(pod.request).items():
                if cap := account.broken_cap({name: size.gpus}):
                    limits.types[name] = Bar(refusals.capped(account.tenant.name, cap))
        if gang_of(pod) in books.gangs:
            return limits
        if (held := self._hold.row_closed_to(books.queue_of.get(pod.uid))) is not None:
            limits.rows[held] = Bar(refusals.HELD, self._hold.queue)
        if pod.uid not in self.cleared and len(books.rivals) > (account in books.rivals):
            sizes = self._supply.reach.sizes(pod.request)
            for name, front in self._turns.fronts([n for n in sizes if n not in limits.types]):
                if front.queue.account is not account:
                    self._yield_to(front, account, name, sizes[name].gpus, limits)
        return limits

    def choices(self, pod: Pod, limits: Limits) -> list[Request]:
        """The request, narrowed to its fastest permitted types and widening to all of them."""
        sizes = self._supply.reach.sizes(pod.request)
        permitted = frozenset(sizes.keys() - limits.types.keys())
        tiers = [permitted] if permitted else []
        if pod.speed_profile is not None:
            tiers = self._books.catalog.fastest_first(pod.speed_profile, permitted)
        return [pod.request if len(t) == len(sizes) else narrowed(pod.request, t) for t in tiers]

    def room(self, pod: Pod, fits: Callable[[Request], Bools]) -> Bools:
        """By row: whether the pod has room on a type that it may take."""
        if self._books.account_for(pod.namespace).mode is not Mode.ENFORCE:
            return fits(pod.request)
        nowhere = np.zeros(len(self._books.inventory.fleet.nodes), bool)
        if not self._books.is_profile_known(pod.speed_profile):
            return nowhere
        if not (limits := self.limits(pod)):
            return fits(pod.request)
        choices, rows = self.choices(pod, limits), self._open_rows(limits)
        return fits(choices[-1]) & (True if rows is None else rows) if choices else nowhere

    def forget(self, uid: str) -> None:
        self._asleep.pop(uid, None)
        self._barred.pop(uid, None)

    def take_due(self, limit: int) -> list[Pod]:
        """Pods whose turn has come: first those that others wait for, then by usage and age."""
        books, called = self._books, self._turns.unwoken
        due = [called.pop(uid) for uid in list(islice(called, limit))]
        verdicts: dict[tuple[Queue, frozenset[str], bool], int] = {}
        ready = []
        for uid, refused_at in list(self._asleep.items()):
            if (queue := books.queue_of.get(uid)) is None:
                self.forget(uid)
                continue
            key = queue, self._barred[uid], uid in self.cleared
            if key not in verdicts:
                verdicts[key] = self._last_opening(books.pods[uid], key[1])
            if verdicts[key] > refused_at:
                ready.append((queue, books.pods[uid]))
        usage = {account: account.usage(books.clock()) for account in {q.account for q, _ in ready}}
        ready.sort(key=lambda each: (usage[each[0].account], -each[1].priority, each[1].created))
        woken = {pod.uid: pod for pod in (*due, *(pod for _, pod in ready))}
        due = [pod for pod in woken.values() if pod.uid in books.queue_of][:limit]
        for pod in due:
            self.forget(pod.uid)
        return due

    def _yield_to(
        self, front: Front, account: Account, gpu_type: str, size: float, limits: Limits
    ) -> None:
        """A better standing takes the whole type first. Lower usage takes just the last room."""
        now = self._books.clock()
        standing = account.standing(gpu_type, size, now)
        if front.standing < standing:
            limits.types[gpu_type] = Bar(refusals.over_share(account.tenant.name), front.queue)
        elif (
            front.standing is standing
            and front.is_last_room
            and self._supply.free(gpu_type)[front.row] - size < front.size - NEGLIGIBLE_GPUS
            and front.queue.account.usage(now) < account.usage(now)
        ):
            limits.rows[front.row] = Bar(refusals.over_share(account.tenant.name), front.queue)

    def _open_rows(self, limits: Limits) -> Bools | None:
        if not limits.rows:
            return None
        rows = np.ones(len(self._books.inventory.fleet.nodes), bool)
        rows[list(limits.rows)] = False
        return rows

    def _bar_on(self, allocation: Allocation, limits: Limits) -> Bar | None:
        inventory = self._books.inventory
        granted = {grant.device for grant in allocation.grants}
        for device in inventory.nodes[allocation.node].devices:
            if device.id in granted and device.kind.gpu_type in limits.types:
                return limits.types[device.kind.gpu_type]
        return limits.rows.get(inventory.fleet.rows[allocation.node])

    def _refuse(self, pod: Pod, limits: Limits, find: Find) -> Refusal | None:
        """Quota is to blame if caps bar every type, or if the pod would otherwise have room."""
        books = self._books
        caps = [bar for bar in limits.types.values() if bar.beneficiary is None]
        if caps and len(caps) == len(self._supply.reach.sizes(pod.request)):
            bar: Bar | None = caps[0]
        else:
            allocation = find(pod.request, None)
            bar = self._bar_on(allocation, limits) if allocation else None
        if bar is None:
            return None
        if bar.beneficiary and self._turns.has_room(bar.beneficiary):
            self._turns.call(bar.beneficiary, pod)
        if books.blocked.cancel(pod.uid):  # It asked, so it waits for GPUs after all.
            books.update(pod.uid)
        self._asleep[pod.uid] = books.inventory.fleet.version
        self._barred[pod.uid] = frozenset(limits.types) | self._types_on(limits.rows)
        return bar.refusal

    def _types_on(self, rows: Iterable[int]) -> set[str]:
        nodes = self._books.inventory.fleet.nodes
        return {device.kind.gpu_type for row in rows for device in nodes[row].devices}

    def _last_opening(self, pod: Pod, barred: frozenset[str]) -> int:
        """The fleet's version at which the pod last gained room that it may take."""
        fleet, shape = self._books.inventory.fleet, Shape.of(pod)
        is_enforced = self._books.account_for(pod.namespace).mode is Mode.ENFORCE
        limits, latest = self.limits(pod) if is_enforced else Limits(), 0
        lifted = barred - limits.types.keys() - self._types_on(limits.rows)
        for name in self._supply.reach.usable(shape).keys() - limits.types.keys():
            rows = self._supply.room(shape, name)
            rows[list(limits.rows)] = False
            if name in lifted and rows.any():
                return fleet.version + 1
            latest = max(latest, int(fleet.gained_at[rows].max(initial=0)))
        return latest
