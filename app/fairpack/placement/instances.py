"""Where on a dynamic MIG card an instance goes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fairpack.model.mig import MigInstance, MigProfile
from fairpack.model.node import Kind
from fairpack.placement.arrays import Floats, Ints
from fairpack.placement.states import MASKS

InstanceCost = Callable[[Kind, MigProfile, int], Floats]
"""By free-slot mask: the cost of creating the profile at the start slot."""


class Spot(NamedTuple):
    cost: float
    profile: MigProfile
    instance: MigInstance


class SpotTable(NamedTuple):
    """By free-slot mask, for one need."""

    spots: list[list[Spot]]
    """Best first: the fewest slots, then the least cost."""
    mask_after: Ints
    """After the best spot is taken, or -1 if there is none."""


def lowest_start(kind: Kind, profile: MigProfile, start: int) -> Floats:
    return np.full(len(MASKS), float(start))


def spot_table(kind: Kind, profiles: tuple[MigProfile, ...], cost: InstanceCost) -> SpotTable:
    spots: list[list[Spot]] = [[] for _ in MASKS]
    for profile in profiles:
        for start in profile.starts:
            instance, costs = profile.at(start), cost(kind, profile, start).tolist()
            for mask in np.flatnonzero(MASKS & instance.mask == instance.mask).tolist():
                spots[mask].append(Spot(costs[mask], profile, instance))
    for choices in spots:
        choices.sort(key=lambda spot: (spot.profile.size, spot.cost))
    after = [mask & ~each[0].instance.mask if each else -1 for mask, each in enumerate(spots)]
    return SpotTable(spots, np.array(after))
