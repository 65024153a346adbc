"""Joins what is known of one pod into its explanation."""

from dataclasses import replace

from fairpack.engine.engine import Engine
from fairpack.engine.explanation import no_room, outside, placed, what_if, words
from fairpack.engine.explanation.inspection import Inspection
from fairpack.engine.explanation.values import Blocker, Cause, Circumstances, Explanation, State
from fairpack.model.allocation import Allocation
from fairpack.model.pod import Pod
from fairpack.placement.cards import CardChooser

MAX_REPLICAS_TRIED = 1000

_HINDSIGHT = "Decisions are not stored: this is worked out from the cluster as it is now."


def explain(engine: Engine, pod: Pod, facts: Circumstances) -> Explanation:
    outline = Explanation(pod=words.name(pod), state=State.WAITING, asks=words.request(pod.request))
    if pod.node:
        return _placed(engine, pod, facts, replace(outline, state=State.PLACED, node=pod.node))
    findings = list(outside.before_room(pod, facts, engine.clock()))
    if pod.problem:
        problem = Cause(Blocker.INVALID_REQUEST, words.sentence(pod.problem.message))
        result = replace(outline, asks="", causes=(problem,))
    else:
        result = _unplaced(engine, pod, facts, outline)
    if result.state is State.FITS and not findings:
        findings = list(outside.despite_room(pod, facts))
    return replace(
        result,
        state=State.WAITING if findings else result.state,
        causes=(*(cause for cause, _ in findings), *result.causes),
        changes=(*(change for _, change in findings if change), *result.changes),
        notes=(*result.notes, *outside.notes(pod, facts)),
    )


def _placed(engine: Engine, pod: Pod, facts: Circumstances, outline: Explanation) -> Explanation:
    held = engine.inventory.allocations[pod.uid]
    if held.node not in engine.inventory.nodes:
        return replace(outline, notes=("Its node is no longer in the cluster.",))
    stuck = Cause(Blocker.KUBELET, f"It has a node, but is not running: {facts.kubelet_says}")
    return replace(
        outline,
        causes=(stuck,) if facts.kubelet_says else (),
        cards=tuple(placed.cards(engine, pod.uid, held)),
        why=tuple(placed.why(engine, pod, held)) if pod.request.claims else (),
        notes=(_HINDSIGHT,) if pod.request.claims else (),
    )


def _unplaced(engine: Engine, pod: Pod, facts: Circumstances, outline: Explanation) -> Explanation:
    chooser, inventory = CardChooser(), engine.inventory
    inspections = [
        Inspection(pod, node, list(inventory.allocations_on(name).values()), chooser)
        for name, node in inventory.nodes.items()
    ]
    outline = replace(outline, nodes=no_room.groups(inspections))
    roomy = [each.node.name for each in inspections if not each.misses]
    if not roomy:
        return no_room.explain(engine, pod, inspections, outline)
    if not pod.request.claims:  # kube-scheduler ranks the nodes for such a pod.
        return replace(outline, state=State.FITS)
    with what_if.without(engine, [pod.uid]):
        choice = engine.place(pod, roomy)
        engine.release(pod.uid)
    if not isinstance(choice, Allocation):
        return replace(outline, causes=(Cause(Blocker.QUOTA, words.sentence(choice.message)),))
    return replace(
        outline,
        state=State.FITS,
        node=choice.node,
        cards=tuple(placed.cards(engine, pod.uid, choice)),
        why=tuple(placed.why(engine, pod, choice)),
        notes=_replicas(engine, pod, facts.replicas or 1, roomy),
    )


def _replicas(engine: Engine, pod: Pod, replicas: int, nodes: list[str]) -> tuple[str, ...]:
    if replicas == 1:
        return ()
    copies = [replace(pod, uid=f"{pod.uid}-{n}") for n in range(min(replicas, MAX_REPLICAS_TRIED))]
    fitting = sum(isinstance(engine.place(copy, nodes), Allocation) for copy in copies)
    for copy in copies:
        engine.forget_pod(copy.uid)
    at_least = "At least " if fitting == len(copies) < replicas else ""
    return (f"{at_least}{fitting:,} of its {replicas:,} replicas would fit now.",)
