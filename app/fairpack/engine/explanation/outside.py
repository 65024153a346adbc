"""What can hold a pod back before Fairpack is asked, or although it sees room."""

from collections.abc import Iterator

from fairpack.engine.explanation import words
from fairpack.engine.explanation.values import Blocker, Cause, Change, Circumstances
from fairpack.model.pod import Pod

OWN_SCHEDULER = "fairpack"
UNANSWERED_SECONDS = 10
"""A running scheduler has written its verdict on a new pod by then."""

Finding = tuple[Cause, Change | None]


def before_room(pod: Pod, facts: Circumstances, now: float) -> Iterator[Finding]:
    if pod.terminating:
        yield Cause(Blocker.OTHER, "The pod is being deleted, so no scheduler will place it."), None
    elif pod.gates:
        gates = words.listed(pod.gates)
        yield (
            Cause(Blocker.GATE, f"No scheduler looks at it while it has the gate {gates}."),
            Change(f"have the controller that owns {gates} remove it from spec.schedulingGates"),
        )
    elif facts.replicas is None and not facts.scheduler_says:
        if now - pod.created > UNANSWERED_SECONDS:
            yield (
                Cause(Blocker.SCHEDULER, f"No scheduler named {pod.scheduler} has answered it."),
                Change(f"start {pod.scheduler}, or set spec.schedulerName to one that runs"),
            )
    elif "volume" in facts.scheduler_says.lower() and not pod.was_refused:
        yield Cause(Blocker.VOLUME, "kube-scheduler objects to a volume or its claim."), None


def despite_room(pod: Pod, facts: Circumstances) -> Iterator[Finding]:
    """kube-scheduler has turned the pod down, although Fairpack sees a node for it."""
    says = facts.scheduler_says
    if not says or pod.was_refused:
        return
    if any(c.share and f"Insufficient {c.resource}" in says for c in pod.request.claims):
        text = f"{pod.scheduler} counts the pod's share as a resource that no node advertises."
        yield Cause(Blocker.SCHEDULER, text), Change(f"set spec.schedulerName to {OWN_SCHEDULER}")
    else:
        text = "Fairpack sees room for it, but kube-scheduler did not when it last tried."
        yield Cause(Blocker.OTHER, text), None


def notes(pod: Pod, facts: Circumstances) -> Iterator[str]:
    if facts.scheduler_says:
        yield f"kube-scheduler last said: {facts.scheduler_says}"
    if facts.fixed_node:
        yield f"Tried without spec.nodeName, which sends it to {facts.fixed_node} unscheduled."
    if facts.unchecked:
        yield f"Only kube-scheduler can judge its {words.listed(facts.unchecked)}."
    if pod.request.claims and pod.scheduler != OWN_SCHEDULER and not pod.was_refused:
        yield f"Fairpack has a say only if the pod's scheduler, {pod.scheduler}, is set to call it."
