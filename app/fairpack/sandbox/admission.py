"""What a node knows of the pods that it admits."""

from typing import NamedTuple

from kubernetes.utils import parse_quantity

from fairpack.model.errors import FairpackError
from fairpack.sandbox.api import Api, Object


class AdmissionError(FairpackError):
    """The node rejects a pod that was bound to it."""


class Container(NamedTuple):
    name: str
    limits: Object
    transient: bool
    """An ordinary init container, which ends before the next container starts."""

    def amount(self, resource: str) -> int:
        return int(parse_quantity(self.limits.get(resource, 0)))


def containers(pod: Object) -> list[Container]:
    """In the order in which kubelet admits them."""
    return [
        Container(
            name=container["name"],
            limits=container.get("resources", {}).get("limits", {}),
            transient=group == "initContainers" and container.get("restartPolicy") != "Always",
        )
        for group in ("initContainers", "containers")
        for container in pod["spec"].get(group, ())
    ]


def unfinished_pods(api: Api, node: str, not_before_version: str) -> list[Object]:
    """Naming a version lets the API server answer from its index of pods by node."""
    pods = api.list(
        "pods", fieldSelector=f"spec.nodeName={node}", resourceVersion=not_before_version
    )
    return [pod for pod in pods if pod["status"]["phase"] not in ("Succeeded", "Failed")]


def demand(condition: object, complaint: str) -> None:
    if not condition:
        raise AdmissionError(complaint)
