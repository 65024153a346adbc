"""Node objects: which stack serves a node's cards, and whether the node is open."""

from collections.abc import Iterable
from dataclasses import replace

from fairpack.model.errors import InputError
from fairpack.model.gpu_types import GpuTypes
from fairpack.model.node import MAX_DEVICES, Device, Node, Taint
from fairpack.stacks import alibaba, amd, nvidia
from fairpack.stacks.counted import Offer
from fairpack.stacks.hami import register
from fairpack.stacks.values import MIB, Raw, quantity


def read(obj: Raw, types: GpuTypes) -> Node:
    metadata, spec, status = obj["metadata"], obj.get("spec") or {}, obj.get("status") or {}
    capacity = status.get("capacity") or {}
    offer = Offer(
        labels=metadata.get("labels") or {},
        annotations=metadata.get("annotations") or {},
        capacity=capacity,
        allocatable=status.get("allocatable") or capacity,
    )
    node = Node(
        name=metadata["name"],
        cpu_milli=quantity("allocatable cpu", offer.allocatable.get("cpu", "0"), 1000),
        memory_mib=quantity("allocatable memory", offer.allocatable.get("memory", "0")) // MIB,
        shadow=_shadow(spec, status, offer.labels),
        labels=offer.labels,
        taints=tuple(
            Taint(taint["key"], taint.get("value") or "", taint["effect"])
            for taint in spec.get("taints") or ()
        ),
    )
    try:
        hami_cards = register.cards(offer, types)
        devices = _devices(hami_cards, offer, types)
    except InputError as error:
        return replace(node, shadow=str(error), is_unreadable=True)
    return replace(node, devices=devices, links=register.links(offer, hami_cards))


def _shadow(spec: Raw, status: Raw, labels: Raw) -> str | None:
    if spec.get("unschedulable"):
        return "the node is cordoned"
    conditions = status.get("conditions") or ()
    if any(entry["type"] == "Ready" and entry["status"] != "True" for entry in conditions):
        return "the node is not ready"
    return (
        "NVIDIA's MIG manager is reconfiguring the node" if nvidia.reconfiguring(labels) else None
    )


def _devices(hami_cards: list[Device], offer: Offer, types: GpuTypes) -> tuple[Device, ...]:
    # On a HAMi node, the advertised count is of slots on the cards that it registers.
    plugged = (hami_cards or nvidia.pools(offer, types)) + amd.pools(offer, types)
    annotated = alibaba.cards(offer, types)
    devices: Iterable[Device] = plugged + annotated
    if len(plugged) + len(annotated) > MAX_DEVICES:
        raise InputError(f"the node has more than {MAX_DEVICES} cards and GPU resources")
    if plugged and annotated:
        # Neither stack can tell which cards the other has handed out.
        shadow = (
            f"the node offers its cards both as {plugged[0].kind.resource} "
            f"and as {alibaba.COUNT}; remove one"
        )
        devices = (replace(device, shadow=shadow) for device in devices)
    return tuple(devices)
