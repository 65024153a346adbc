"""What HAMi's own webhook adds to a new pod, as JSON patch operations."""

from collections.abc import Iterator
from typing import Any

from fairpack.stacks.hami.requests import PRIORITY, SHARE_RESOURCES
from fairpack.stacks.nvidia import GPU
from fairpack.stacks.values import Raw

_PRIORITY_VARIABLE = "CUDA_TASK_PRIORITY"
_GROUPS = ("initContainers", "containers")
_LIMITS = "resources/limits"


def operations(spec: Raw) -> Iterator[dict[str, Any]]:
    """Cores need no default here: the reader implies it, and the Binding tells the node."""
    for group in _GROUPS:
        for index, container in enumerate(spec.get(group) or ()):
            for field, value in _changes(container).items():
                yield {"op": "add", "path": f"/spec/{group}/{index}/{field}", "value": value}


def amended(spec: Raw) -> Raw:
    """The spec with the resources that `operations` give it."""

    def with_limits(container: Raw) -> Raw:
        if limits := _changes(container).get(_LIMITS):
            return {**container, "resources": {**container["resources"], "limits": limits}}
        return container

    return {**spec, **{group: [*map(with_limits, spec.get(group) or ())] for group in _GROUPS}}


def _changes(container: Raw) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    limits = (container.get("resources") or {}).get("limits") or {}
    if GPU not in limits and any(limits.get(name, "0") != "0" for name in SHARE_RESOURCES):
        changes[_LIMITS] = {**limits, GPU: "1"}
    variables = container.get("env") or []
    if PRIORITY in limits and all(each.get("name") != _PRIORITY_VARIABLE for each in variables):
        changes["env"] = [*variables, {"name": _PRIORITY_VARIABLE, "value": limits[PRIORITY]}]
    return changes
