"""Node, pod and event lists, in the columns of Alibaba's 2023 GPU trace."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fairpack.model import mig_geometry
from fairpack.model.errors import InputError
from fairpack.model.gpu_types import GpuTypes
from fairpack.model.mig import MigProfile
from fairpack.model.node import MAX_DEVICES, WHOLE, Device, Node
from fairpack.model.request import MAX_CARDS
from fairpack.simulator import scenario, table
from fairpack.simulator.scenario import Change, Event, Job
from fairpack.simulator.table import Row

_TYPES = GpuTypes()
_TIME_COLUMNS = ("creation_time", "deletion_time")


def read_nodes(path: Path) -> list[Node]:
    nodes: dict[str, Node] = {}
    for row in table.read(path, ("sn", "cpu_milli", "memory_mib", "gpu", "model")):
        name = row.name("sn")
        if name in nodes:
            raise row.error(f"node {name!r} is listed twice")
        nodes[name] = Node(
            name=name,
            cpu_milli=row.integer("cpu_milli"),
            memory_mib=row.integer("memory_mib"),
            devices=_devices(row),
        )
    if not any(node.devices for node in nodes.values()):
        raise InputError(f"{path}: no node has a GPU")
    return list(nodes.values())


def read_pods(path: Path, nodes: Sequence[Node], *, timed: bool = False) -> list[Job]:
    """With `timed`, each pod must say when it starts."""
    columns = ["name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli"]
    pools = {d.kind.resource: d.kind.unit_gpus for node in nodes for d in node.devices}
    jobs: list[Job] = []
    for row in table.read(path, [*columns, *_TIME_COLUMNS] if timed else columns):
        if len(jobs) == scenario.MAX_JOBS:
            raise row.error(f"there are more pods than the limit of {scenario.MAX_JOBS:,}")
        job = _job(row, pools)
        jobs.append(_timed(job, row) if timed else job)
    if not jobs:
        raise InputError(f"{path}: it lists no pods")
    return jobs


def read_events(path: Path, nodes: Sequence[Node]) -> list[Event]:
    cards = {node.name: {device.id for device in node.devices} for node in nodes}
    events = []
    for row in table.read(path, ("time", "event", "node")):
        change, node = row.required("event").lower(), row.name("node")
        if change not in tuple(Change):
            raise row.error(f"event is {change!r}; write one of {', '.join(Change)}")
        if node not in cards:
            raise row.error(f"there is no node {node!r}")
        card = row.text("card").removesuffix(".0") or None
        if card and card not in cards[node]:
            raise row.error(f"node {node!r} has no card {card!r}")
        events.append(Event(row.number("time"), Change(change), node, card))
    return sorted(events, key=lambda event: event.time)


def _devices(row: Row) -> tuple[Device, ...]:
    if not (count := row.integer("gpu", MAX_DEVICES)):
        return ()
    model, mig = _TYPES.canonical(row.required("model")), row.text("mig").lower()
    if not mig:
        return scenario.shared_cards(model, count)
    if model not in mig_geometry.PROFILES:
        known = ", ".join(mig_geometry.PROFILES)
        raise row.error(f"the MIG profiles of {model!r} are not known; those of {known} are")
    if mig == "dynamic":
        return scenario.dynamic_mig_cards(model, count)
    layout = [name.strip() for name in mig.split("|")]
    profiles = {profile.name: profile for profile in mig_geometry.PROFILES[model]}
    if not set(layout) <= set(profiles):
        raise row.error(f"mig is {mig!r}; write dynamic, or some of {'|'.join(profiles)}")
    if not _can_be_cut([profiles[name] for name in layout]):
        raise row.error(f"one {model} cannot be cut into {mig}")
    return scenario.static_mig_pools(model, count, layout)


def _can_be_cut(layout: list[MigProfile], taken: int = 0) -> bool:
    if not layout:
        return True
    masks = (layout[0].at(start).mask for start in layout[0].starts)
    return any(_can_be_cut(layout[1:], taken | mask) for mask in masks if not taken & mask)


def _job(row: Row, pools: dict[str, float]) -> Job:
    cards, resource = row.integer("num_gpu", MAX_CARDS), scenario.GPU
    if profile := row.text("mig_profile").lower():
        if profile not in pools:
            raise row.error(f"no node has static MIG instances of profile {profile!r}")
        milli, resource = round(pools[profile] * WHOLE), profile
    else:
        milli = row.integer("gpu_milli", WHOLE) if cards or row.text("gpu_milli") else 0
    if bool(cards) != bool(milli):
        raise row.error(f"num_gpu is {cards} and gpu_milli is {milli}; make both 0, or neither")
    names = (name for name in re.split("[|,]", row.text("gpu_spec")) if name.strip())
    return scenario.job(
        row.name("name"),
        row.integer("cpu_milli"),
        row.integer("memory_mib"),
        cards,
        milli,
        cores=row.integer("gpu_cores", 100) if row.text("gpu_cores") else 0,
        gpu_types=_TYPES.accepted(names),
        resource=resource,
    )


def _timed(job: Job, row: Row) -> Job:
    start = row.number("creation_time")
    end = row.number("deletion_time") if row.text("deletion_time") else None
    if end is not None and end < start:
        raise row.error("deletion_time is before creation_time")
    return replace(job, start=start, end=end)
