"""One tenant's holdings, and the admission rule that follows from them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import IntEnum

from fairpack.fairness.catalog import Catalog
from fairpack.fairness.history import Meter
from fairpack.fairness.settings import Mode, QuotaSettings
from fairpack.fairness.tenants import Tenant

NEGLIGIBLE_GPUS = 1e-4
"""Above the solver's error, and below the smallest share of a card."""


class Standing(IntEnum):
    """A tenant's right to one more pod on a type. The lowest goes first."""

    GUARANTEED = 0
    ENTITLED = 1
    BORROWING = 2


class Account:
    def __init__(self, tenant: Tenant, catalog: Catalog, settings: QuotaSettings) -> None:
        self.tenant = tenant
        self.quota: Mapping[str, float] = {}
        self.meters: dict[str, Meter] = defaultdict(lambda: Meter(settings.half_life_seconds))
        self.charges = 0
        """Counts the changes to what it holds."""
        self.observed_refusals = 0
        """In `observe` mode: the placements that `enforce` would not have made."""
        self._catalog, self._settings = catalog, settings

    @property
    def mode(self) -> Mode:
        cluster = self._settings.mode
        return cluster if cluster is Mode.OFF else self.tenant.mode or cluster

    def charge(self, gpu_type: str, gpus: float, now: float) -> None:
        self.meters[gpu_type].add(gpus, now)
        self.charges += 1

    def held(self, gpu_types: Iterable[str]) -> float:
        return sum(self.meters[name].held for name in gpu_types if name in self.meters)

    def borrowed(self, gpu_type: str) -> float:
        excess = self.held([gpu_type]) - self.quota.get(gpu_type, 0.0)
        return excess if excess > NEGLIGIBLE_GPUS else 0.0

    def spare(self, gpu_type: str) -> float:
        """What could be taken back and leave the tenant both its quota and its guarantees."""
        spare = self.borrowed(gpu_type)
        for name, guarantee in self.tenant.guarantees.items():
            if gpu_type in (covered := self._catalog.covered_by(name)):
                spare = min(spare, self.held(covered) - guarantee)
        return spare + NEGLIGIBLE_GPUS

    def broken_cap(self, gpus: Mapping[str, float]) -> str | None:
        """The cap that taking `gpus` would pass, in words. The total goes first: it bars most."""
        if (total := self.tenant.total_cap) is not None:
            spare = total - self.held(self.meters)
            if sum(gpus.values()) > spare + NEGLIGIBLE_GPUS:
                return "all GPUs"
        for name, cap in self.tenant.caps.items():
            covered = self._catalog.covered_by(name)
            added = sum(size for gpu_type, size in gpus.items() if gpu_type in covered)
            if added > 0 and self.held(covered) + added > cap + NEGLIGIBLE_GPUS:
                return f"{name} GPUs"
        return None

    def standing(self, gpu_type: str, size: float, now: float) -> Standing:
        """Being below a share is enough, or a pod larger than the share would never run.

        Such a pod overshoots, so it counts only while the tenant's history is within the share.
        """
        for name, guarantee in self.tenant.guarantees.items():
            covered = self._catalog.covered_by(name)
            if gpu_type in covered and self._is_owed(guarantee, covered, size, now):
                return Standing.GUARANTEED
        quota = self.quota.get(gpu_type)
        if quota and self._is_owed(quota, (gpu_type,), size, now):
            return Standing.ENTITLED
        return Standing.BORROWING

    def usage(self, now: float) -> float:
        """Past and present holdings, by worth and over weight. The lowest goes first."""
        if not self.tenant.weight:
            return math.inf
        worth = self._catalog.worth
        used = sum(worth(name) * (m.history_at(now) + m.held) for name, m in self.meters.items())
        return used / self.tenant.weight

    def history(self, gpu_types: Iterable[str], now: float) -> float:
        return sum(self.meters[name].history_at(now) for name in gpu_types if name in self.meters)

    def has_faded(self, now: float) -> bool:
        """Whether it has been idle for a half-life, and its history has all but decayed."""
        return all(
            now - meter.updated > meter.half_life_seconds and meter.history_at(now) < 1e-3
            for meter in self.meters.values()
        )

    def _is_owed(self, share: float, gpu_types: Iterable[str], size: float, now: float) -> bool:
        left = share - self.held(gpu_types)
        if left <= NEGLIGIBLE_GPUS:
            return False
        return size <= left + NEGLIGIBLE_GPUS or self.history(gpu_types, now) <= share
