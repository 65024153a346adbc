"""The workload's GPU pods, sized against the cluster's hardware."""

import functools
import heapq
from typing import NamedTuple

import numpy as np

from fairpack.model.node import WHOLE
from fairpack.model.request import CardRules, Claim, Request
from fairpack.placement import room
from fairpack.placement.arrays import Floats, Ints
from fairpack.placement.fleet import Fleet
from fairpack.placement.fragmentation import main_claim
from fairpack.placement.mix import Workload
from fairpack.placement.states import LEVELS, States

MAX_REQUESTS = 1024
"""The most frequent requests stand for the rest."""


class Demand(NamedTuple):
    pods: float
    cpu_milli: int
    memory_mib: int
    ask: Request
    """The main claim alone, with the kinds that it accepts."""
    gpus: float
    """The size of one pod, averaged over the hardware that it accepts."""
    gpus_by_kind: Floats
    """Zero on a kind that cannot serve it."""
    levels: Ints
    """By kind: what it takes from a shared card, or zero."""


def demands(workload: Workload, fleet: Fleet) -> list[Demand]:
    """Leaves out pods without GPUs, and those that no open device can serve."""
    states = fleet.states
    capacity = np.bincount(
        fleet.kind.ravel(), states.free_milli[fleet.empty_state].ravel(), len(states.kinds)
    )

    @functools.cache
    def sized(
        claims: tuple[Claim, ...], gpu_types: frozenset[str], rules: CardRules | None
    ) -> tuple[Request, float, Floats, Ints]:
        ask = Request(
            claims=(main_claim(Request(claims=claims)),), gpu_types=gpu_types, rules=rules
        )
        gpus, levels = sizes(ask, states)
        weights = capacity * (gpus > 0)
        return ask, float(gpus @ weights / weights.sum()) if weights.any() else 0, gpus, levels

    found = (
        Demand(
            pods, each.cpu_milli, each.memory_mib, *sized(each.claims, each.gpu_types, each.rules)
        )
        for each, pods in heapq.nlargest(MAX_REQUESTS, workload.items(), key=lambda item: item[1])
        if each.claims
    )
    return [demand for demand in found if demand.gpus]


def sizes(request: Request, states: States) -> tuple[Floats, Ints]:
    """`Demand.gpus_by_kind` and `Demand.levels`, for the request's first claim."""
    claim = request.claims[0]
    gpus, levels = np.zeros(len(states.kinds)), np.zeros(len(states.kinds), np.intp)
    for number, kind in enumerate(states.kinds):
        if not (need := room.need_of(claim, kind)) or not request.accepts(kind):
            continue
        if need.profiles:
            gpus[number] = need.profiles[0].size / room.slot_count(kind)
        elif not kind.sharing.is_fractional:
            gpus[number] = kind.unit_gpus
        elif (level := states.level_of(need, number)) < LEVELS:
            gpus[number], levels[number] = level / WHOLE, level
    return gpus * claim.count, levels
