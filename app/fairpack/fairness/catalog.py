"""The cluster's GPU types, under the names that an administrator's settings use."""

import functools
from collections.abc import Collection, Mapping

from fairpack.fairness.settings import QuotaSettings
from fairpack.model.gpu_types import GpuTypes

NEARLY_AS_FAST = 0.8
"""Steering never keeps a pod off a type that gives it this part of its best speed."""


class Catalog:
    def __init__(self, settings: QuotaSettings, spellings: GpuTypes) -> None:
        self.models: dict[str, str] = {}
        """The card of every type seen so far. A type stays, since its history does."""
        self._settings, self._spellings = settings, spellings
        self.covered_by = functools.lru_cache(maxsize=4096)(self._covered_by)
        self.worth = functools.cache(self._worth)
        self.speed = functools.cache(self._speed)

    def add(self, gpu_type: str, model: str) -> None:
        if gpu_type not in self.models:
            self.models[gpu_type] = model
            for cached in (self.covered_by, self.worth, self.speed):
                cached.cache_clear()

    def fastest_first(self, profile: str, gpu_types: Collection[str]) -> list[frozenset[str]]:
        """The fastest types, then those with the next fastest, and so on up to all of them."""
        speeds = {name: self.speed(profile, name) for name in gpu_types}
        return [
            frozenset(name for name in speeds if speeds[name] >= floor)
            for floor in sorted(set(speeds.values()), reverse=True)
        ]

    def steered(
        self, profile: str, gpu_types: Collection[str], planned: Collection[str]
    ) -> set[str]:
        """Where the solver placed the pod's class, and wherever else it is nearly at its best."""
        speeds = {name: self.speed(profile, name) for name in gpu_types}
        floor = NEARLY_AS_FAST * max(speeds.values(), default=0.0)
        return {name for name in gpu_types if name in planned or speeds[name] >= floor}

    def _covered_by(self, name: str) -> frozenset[str]:
        """A family's name covers its cards, and a card's name its MIG profiles and replicas."""
        meant = self._spellings.accepted([name])
        return frozenset(each for each, card in self.models.items() if meant & {each, card})

    def _worth(self, gpu_type: str) -> float:
        return self._look_up(self._settings.worth, gpu_type, 1.0)

    def _speed(self, profile: str, gpu_type: str) -> float:
        """A type that the profile leaves out counts as its slowest."""
        speeds = self._settings.speed_profiles[profile]
        return self._look_up(speeds, gpu_type, min(speeds.values()))

    def _look_up(self, table: Mapping[str, float], gpu_type: str, default: float) -> float:
        """The narrowest name that covers the type decides."""
        names = [name for name in table if gpu_type in self.covered_by(name)]
        if not names:
            return default
        return table[min(names, key=lambda name: len(self.covered_by(name)))]
