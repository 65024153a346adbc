"""What a Pod object tells of obstacles that are not Fairpack's."""

from collections.abc import Iterator

from fairpack.engine.explanation.values import Circumstances
from fairpack.kube.api import Object

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def read(obj: Object) -> Circumstances:
    status = obj.get("status") or {}
    conditions = {condition["type"]: condition for condition in status.get("conditions") or ()}
    scheduled = conditions.get("PodScheduled", {})
    has_verdict = (
        scheduled.get("status") == "False" and scheduled.get("reason") != "SchedulingGated"
    )
    return Circumstances(
        scheduler_says=scheduled.get("message", "") if has_verdict else "",
        scheduler_failed=scheduled.get("reason") == "SchedulerError",
        kubelet_says=_kubelet_says(status),
        unchecked=tuple(_unchecked(obj["spec"])),
    )


def _kubelet_says(status: Object) -> str:
    containers = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    waits = (container.get("state", {}).get("waiting", {}) for container in containers)
    for source in (status, *waits):
        if said := ": ".join(filter(None, (source.get("reason"), source.get("message")))):
            return said
    return "kubelet has not reported on it" if status.get("phase") == "Pending" else ""


def _unchecked(spec: Object) -> Iterator[str]:
    affinity = spec.get("affinity") or {}
    ports = (port for container in spec["containers"] for port in container.get("ports") or ())
    if any("persistentVolumeClaim" in v or "ephemeral" in v for v in spec.get("volumes") or ()):
        yield "volumes"
    if any(_REQUIRED in (affinity.get(key) or {}) for key in ("podAffinity", "podAntiAffinity")):
        yield "affinity to other pods"
    if spec.get("topologySpreadConstraints"):
        yield "topology spread"
    if any(port.get("hostPort") or spec.get("hostNetwork") for port in ports):
        yield "host ports"
    if spec.get("resourceClaims"):
        yield "resource claims"
