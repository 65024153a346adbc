"""The quota problem and its answer, as plain values. Amounts are in whole GPUs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import ConfigDict, Field, with_config

MAX_TENANTS = 5000

Amount = Annotated[float, Field(ge=0, le=1e9, allow_inf_nan=False, strict=True)]
Positive = Annotated[Amount, Field(gt=0)]
ByType = Mapping[str, Amount]

_no_unknown_keys = with_config(ConfigDict(extra="forbid"))


@_no_unknown_keys
@dataclass(frozen=True, slots=True)
class PodClass:
    """A tenant's pods, running and waiting, that may use the same types at the same speeds."""

    demand: Amount
    speed: ByType | None = None
    """Throughput per GPU, in any unit, on each allowed type. None allows all, at their worth."""


@_no_unknown_keys
@dataclass(frozen=True, slots=True, kw_only=True)
class TenantDemand:
    name: Annotated[str, Field(min_length=1)]
    weight: Amount = 1.0
    classes: tuple[PodClass, ...] = ()
    guarantee: ByType = field(default_factory=dict)
    cap: ByType = field(default_factory=dict)
    cap_total: Amount | None = None


@_no_unknown_keys
@dataclass(frozen=True, slots=True, kw_only=True)
class Problem:
    capacity: ByType
    tenants: tuple[TenantDemand, ...]
    worth: Mapping[str, Positive] = field(default_factory=dict)
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Names that a cap or guarantee may use for several types, such as a card and its MIG cuts."""

    def covered_by(self, name: str) -> list[str]:
        return [each for each in self.groups.get(name, (name,)) if each in self.capacity]

    def worth_of(self, gpu_type: str) -> float:
        return self.worth.get(gpu_type, 1.0)

    def speeds(self, pods: PodClass) -> dict[str, float]:
        """The class's speed on each type that it may use and that has GPUs."""
        present = (name for name, gpus in self.capacity.items() if gpus > 0)
        if pods.speed is None:
            return {name: self.worth_of(name) for name in present}
        return {name: pods.speed[name] for name in present if pods.speed.get(name)}


Quotas = Mapping[str, Mapping[str, float]]
"""GPUs by tenant and type."""


@dataclass(frozen=True, slots=True)
class Preferences:
    """What the last stage weighs among answers that are all but equally fair."""

    previous: Quotas
    gain: Mapping[tuple[str, int], Mapping[str, float]]
    """The bonus less the penalty for one GPU, by tenant and class position, then by type."""
    held: Quotas = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Solution:
    quotas: Quotas
    placed: Mapping[str, tuple[Mapping[str, float], ...]]
    """For each tenant, the GPUs of each of its classes by type."""
