"""Trial placements, which leave the engine's allocations as they found them."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

from fairpack.engine.engine import Engine
from fairpack.model.allocation import Allocation
from fairpack.model.constraints import NODE_NAME
from fairpack.model.pod import Pod
from fairpack.placement import usage


@contextlib.contextmanager
def without(engine: Engine, uids: Iterable[str]) -> Iterator[None]:
    """Inside the block these pods hold nothing, or whatever the block gives them."""
    saved = {uid: engine.inventory.allocations.get(uid) for uid in uids}
    try:
        for uid in saved:
            engine.inventory.hold(uid, None)
        yield
    finally:
        for uid, allocation in saved.items():
            engine.inventory.hold(uid, allocation)


def admitting(engine: Engine, pod: Pod) -> list[str]:
    """The nodes that the pod's selector, affinity and tolerations leave it."""
    return [name for name, node in engine.inventory.nodes.items() if pod.constraints.admits(node)]


def is_pinned(pod: Pod) -> bool:
    """As a DaemonSet's pods are."""
    terms = pod.constraints.terms
    return any(need.key == NODE_NAME and need.operator == "In" for term in terms for need in term)


def on_present_types(engine: Engine, pod: Pod) -> Pod:
    """A bound pod, held to the GPU types that it has: a move should not change its speed."""
    held = engine.inventory.allocations[pod.uid]
    kinds = usage.footprint(engine.inventory.nodes[held.node], held)
    types = frozenset(kind.gpu_type for kind in kinds) or pod.request.gpu_types
    return replace(pod, request=replace(pod.request, gpu_types=types))


def best(engine: Engine, pod: Pod, nodes: list[str]) -> Allocation | None:
    """The policy's choice, quotas aside."""
    return engine.scoreboard.best(pod.request, engine.inventory.fleet.mask(nodes))
