"""One module per GPU stack: Node and Pod objects in, model values and annotations out."""

from fairpack.model.allocation import Allocation
from fairpack.model.node import Node
from fairpack.model.pod import Pod
from fairpack.stacks import alibaba, hami
from fairpack.stacks.hami.requests import IGNORED_RESOURCES
from fairpack.stacks.pods import REFUSAL_PREFIX
from fairpack.stacks.reader import Reader

__all__ = ["IGNORED_RESOURCES", "REFUSAL_PREFIX", "Reader", "binding_annotations", "hami"]


def binding_annotations(pod: Pod, node: Node, allocation: Allocation, now: float) -> dict[str, str]:
    """What the Binding must carry for the node, and a later Fairpack, to know the pod's cards."""
    return alibaba.annotations(node, allocation, now) | hami.record.annotations(
        pod, node, allocation, now
    )
