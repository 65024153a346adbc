"""The fewest other pods that would have to leave a node for a pod to fit."""

from collections import Counter
from collections.abc import Iterator, Sequence

from fairpack.engine.engine import Engine
from fairpack.engine.explanation import what_if, words
from fairpack.engine.explanation.inspection import Inspection
from fairpack.engine.explanation.values import Change
from fairpack.model.allocation import Allocation
from fairpack.model.pod import Pod
from fairpack.placement import usage

NODES_TRIED = 32
MOVES_TRIED = 8


def least_disturbing(engine: Engine, crowded: Sequence[Inspection]) -> Change | None:
    """Among the nearest nodes. No pod that it names could stay, but a smaller set may exist."""
    nearest = sorted(crowded, key=lambda each: (each.gap, -each.usable_gpus))[:NODES_TRIED]
    options = [(each.node.name, uids) for each in nearest for uids in _leavers(engine, each)]
    if not options:
        return None
    fewest = min(len(uids) for _, uids in options)
    shortlist = sorted(
        (option for option in options if len(option[1]) == fewest),
        key=lambda option: sum(_gpus(engine, uid) for uid in option[1]),
    )
    changes = [_change(engine, *option) for option in shortlist[:MOVES_TRIED]]
    return min(changes, key=lambda change: change[0])[1]


def _change(engine: Engine, node: str, uids: list[str]) -> tuple[int, Change]:
    """With its rank by the harm that it does."""
    pods = [engine.pods[uid] for uid in uids]
    names = tuple(sorted(map(words.name, pods)))
    which = f"{words.counted(len(pods), 'pod')} ({words.listed(names)})"
    if all(pod.terminating for pod in pods):
        return 0, Change(f"wait for {which} to finish terminating", node, names)
    if targets := _elsewhere(engine, pods, node):
        return 1, Change(f"move {which} to {words.listed(targets)}", node, names)
    return 2, Change(f"end or wait for {which}", node, names)


def _leavers(engine: Engine, inspection: Inspection) -> Iterator[list[str]]:
    """As in kube-scheduler's preemption: take all away, then let back each that can stay."""
    held = engine.inventory.allocations_on(inspection.node.name)
    pinned = [held[uid] for uid in held if what_if.is_pinned(engine.pods[uid])]
    if not inspection.has_room_beside(pinned):
        return
    sharers = Counter(grant.device for each in held.values() for grant in each.grants)
    movable = [uid for uid in held if not what_if.is_pinned(engine.pods[uid])]
    alone = [[uid] for uid in movable if inspection.has_room_beside(_all_but(held, uid))]
    if alone:
        yield from alone
        return

    def order(uid: str, sign: int) -> tuple[float, ...]:
        crowd = max((sharers[grant.device] for grant in held[uid].grants), default=0)
        size = _gpus(engine, uid), held[uid].request.cpu_milli, held[uid].request.memory_mib
        return engine.pods[uid].terminating, -crowd, *(sign * each for each in size)

    for sign in (1, -1):  # Small pods back first leaves the fewest, large first the smallest.
        staying, leaving = list(pinned), []
        for _, uid in sorted((order(uid, sign), uid) for uid in movable):
            if inspection.has_room_beside([*staying, held[uid]]):
                staying.append(held[uid])
            else:
                leaving.append(uid)
        yield leaving


def _all_but(held: dict[str, Allocation], uid: str) -> list[Allocation]:
    return [allocation for other, allocation in held.items() if other != uid]


def _elsewhere(engine: Engine, pods: list[Pod], node: str) -> list[str]:
    """Where the pods could go, or nothing unless all of them can."""
    largest_first = sorted(pods, key=lambda pod: -_gpus(engine, pod.uid))
    movers = [what_if.on_present_types(engine, pod) for pod in largest_first]
    targets = []
    with what_if.without(engine, [pod.uid for pod in movers]):
        for pod in movers:
            others = [name for name in what_if.admitting(engine, pod) if name != node]
            if not (allocation := what_if.best(engine, pod, others)):
                return []
            engine.inventory.hold(pod.uid, allocation)
            targets.append(allocation.node)
    return targets


def _gpus(engine: Engine, uid: str) -> float:
    held = engine.inventory.allocations[uid]
    return sum(usage.footprint(engine.inventory.nodes[held.node], held).values())
