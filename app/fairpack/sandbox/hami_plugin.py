"""The device plugin's side of HAMi's protocol.

It is stricter than HAMi's own, which trusts its scheduler: it demands the node lock, and checks
every row against the container's request and against what the card already holds. It shares no
code with `stacks`, which writes these annotations, so that each checks the other.
"""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import orjson
import pydantic

from fairpack.model.mig import MigInstance, MigProfile
from fairpack.sandbox import admission, publication
from fairpack.sandbox.admission import AdmissionError, Container
from fairpack.sandbox.api import Api, ApiError, Object
from fairpack.sandbox.gpu_spec import GpuSpec, stable_uuid

LOCK = "hami.io/mutex.lock"
PHASE = "hami.io/bind-phase"
TO_ALLOCATE = "hami.io/vgpu-devices-to-allocate"
ALLOCATED = "hami.io/vgpu-devices-allocated"
MIG_ALLOCATIONS = "hami.io/vgpu-mig-allocations"

_MEMORY = "nvidia.com/gpumem"
_PORTION = re.compile(r"([^,:;]+),NVIDIA,(\d+),(\d+):")
_ROWS = re.compile(rf"(({_PORTION.pattern})*;)+")


class _Portion(NamedTuple):
    card: str
    memory_mib: int
    cores: int


class _Placement(pydantic.BaseModel, strict=True):
    start: int = pydantic.Field(ge=0, le=64)
    size: int = pydantic.Field(ge=1, le=64)


class _MigEntry(pydantic.BaseModel, strict=True):
    container: int = pydantic.Field(alias="containerIndex")
    device: int = pydantic.Field(alias="deviceIndex")
    card: str = pydantic.Field(alias="gpuUUID")
    profile: str
    placement: _Placement
    uuid: str | None = pydantic.Field(None, alias="migUUID")
    gpu_instance: int | None = pydantic.Field(None, alias="gpuInstanceID")
    compute_instance: int | None = pydantic.Field(None, alias="computeInstanceID")

    @property
    def instance(self) -> MigInstance:
        return MigInstance(self.profile, self.placement.start, self.placement.size)


_MIG_ENTRIES = pydantic.TypeAdapter(list[_MigEntry])


def allocate(api: Api, node: str, spec: GpuSpec, count: int) -> dict[str, str]:
    """Serve the next container of the pod that holds the node lock. Returns its environment."""
    pod = _lock_holder(api, node)
    namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
    changes = {PHASE: "failed"}
    try:
        neighbours = [
            other
            for other in admission.unfinished_pods(api, node, pod["metadata"]["resourceVersion"])
            if _annotations(other).get(PHASE) == "success" or other["status"]["phase"] == "Running"
        ]
        turn = _Turn(node, spec, pod, neighbours)
        environment = turn.serve(count)
        changes = turn.changes
    finally:
        try:
            api.patch("pods", name, {"metadata": {"annotations": changes}}, namespace)
        finally:
            if PHASE in changes:
                api.patch("nodes", node, {"metadata": {"annotations": {LOCK: None}}})
    return environment


def _lock_holder(api: Api, node: str) -> Object:
    lock = _annotations(api.get("nodes", node)).get(LOCK)
    _demand(lock, f"the node has no {LOCK}, so no scheduler has chosen a card")
    try:
        stamp, namespace, name = str(lock).split(",")
        _demand("T" in stamp and datetime.fromisoformat(stamp).tzinfo, f"{LOCK} has a bad time")
        _demand(namespace and name, f"{LOCK} names no pod")
        return api.get("pods", name, namespace)
    except (ValueError, ApiError) as error:
        raise AdmissionError(f"{LOCK} {lock!r} is not time,namespace,pod: {error}") from error


class _Turn:
    """The serving of one container: the first whose row is not yet consumed."""

    def __init__(self, node: str, spec: GpuSpec, pod: Object, neighbours: list[Object]) -> None:
        self._node, self._spec, self._pod, self._neighbours = node, spec, pod, neighbours
        self._containers = admission.containers(pod)
        self._check_binding()
        self._rows = _rows(pod, TO_ALLOCATE)
        self._index = next(at for at, row in enumerate(self._rows) if row)
        self._container, self._row = self._containers[self._index], self._rows[self._index]
        texts = _annotations(pod)[TO_ALLOCATE].split(";")
        texts[self._index] = ""
        self.changes = {TO_ALLOCATE: ";".join(texts)}
        """The pod's annotations after this turn."""
        if not any(texts):
            self.changes[PHASE] = "success"

    def serve(self, count: int) -> dict[str, str]:
        _demand(
            len(self._row) == count == self._container.amount(publication.GPU),
            f"the row of {self._container.name} has {len(self._row)} devices, but kubelet "
            f"asks for {count} and the container for {self._container.amount(publication.GPU)}",
        )
        cards = self._spec.card_ids(self._node)
        for portion in self._row:
            _demand(portion.card in cards, f"{portion.card} is not a card of this node")
            healthy = cards.index(portion.card) not in self._spec.unhealthy
            _demand(healthy, f"{portion.card} is unhealthy")
        return self._cut_instances() if self._spec.stack == "hami-mig" else self._share_cards()

    def _check_binding(self) -> None:
        annotations = _annotations(self._pod)
        bound_to = self._pod["spec"].get("nodeName")
        _demand(bound_to == self._node, f"the pod in {LOCK} is not bound to this node")
        _demand(annotations.get("hami.io/vgpu-node") == self._node, "hami.io/vgpu-node is wrong")
        _demand(annotations.get("hami.io/bind-time", "").isdigit(), "hami.io/bind-time is wrong")
        _demand(annotations.get(PHASE) == "allocating", f"{PHASE} is not allocating")
        for key in (TO_ALLOCATE, ALLOCATED):
            text = annotations.get(key, "")
            _demand(_ROWS.fullmatch(text), f"{key} {text!r} is malformed")
            _demand(text.count(";") == len(self._containers), f"{key} needs a row per container")
        pending, recorded = _rows(self._pod, TO_ALLOCATE), _rows(self._pod, ALLOCATED)
        _demand(any(pending), f"{TO_ALLOCATE} has no row left")
        for container, to_do, row in zip(self._containers, pending, recorded, strict=True):
            _demand(to_do in ([], row), f"{TO_ALLOCATE} and {ALLOCATED} disagree")
            asks = container.amount(publication.GPU) > 0
            _demand(bool(row) == asks, f"the row of {container.name} belongs to another container")

    def _share_cards(self) -> dict[str, str]:
        cards = [portion.card for portion in self._row]
        _demand(len(set(cards)) == len(cards), "a container's cards must be distinct")
        memory_mib = self._spec.hardware.memory_mib
        asked_mib = self._container.amount(_MEMORY) or memory_mib * _percent(self._container) // 100
        cores = min(self._container.amount("nvidia.com/gpucores"), 100)
        held = [*self._portions_held(), *self._row]
        for portion in self._row:
            _demand(
                portion.memory_mib == asked_mib
                and portion.cores in ((cores,) if cores else (0, 100)),
                f"{portion.memory_mib} MiB and {portion.cores} cores are not what "
                f"{self._container.name} asked for",
            )
            sharers = [other for other in held if other.card == portion.card]
            for what, used, limit in (
                ("MiB", sum(sharer.memory_mib for sharer in sharers), memory_mib),
                ("cores", sum(sharer.cores for sharer in sharers), 100),
                ("containers", len(sharers), publication.hami_slots(self._spec)),
            ):
                _demand(used <= limit, f"{portion.card} would hold {used} {what} of {limit}")
        return {
            "NVIDIA_VISIBLE_DEVICES": ",".join(cards),
            "CUDA_DEVICE_SM_LIMIT": str(self._row[0].cores),
        } | {f"CUDA_DEVICE_MEMORY_LIMIT_{at}": f"{p.memory_mib}m" for at, p in enumerate(self._row)}

    def _portions_held(self) -> Iterator[_Portion]:
        """By the containers that will be running when this one starts."""
        for pod in self._neighbours:
            # From the end, because older releases wrote no rows for init containers.
            pairs = zip(admission.containers(pod)[::-1], _rows(pod, ALLOCATED)[::-1], strict=False)
            yield from (part for container, row in pairs if not container.transient for part in row)
        for container, row in zip(
            self._containers, _rows(self._pod, ALLOCATED)[: self._index], strict=False
        ):
            if not container.transient:
                yield from row

    def _cut_instances(self) -> dict[str, str]:
        entries = _mig_entries(self._pod)
        own = sorted((e for e in entries if e.container == self._index), key=lambda e: e.device)
        _demand(
            [(entry.device, entry.card) for entry in own]
            == [(at, portion.card) for at, portion in enumerate(self._row)],
            f"{MIG_ALLOCATIONS} does not match the row of {self._container.name}",
        )
        for entry, portion in zip(own, self._row, strict=True):
            self._check_profile(entry, portion, publication.hami_profiles(self._spec))
            self._check_slots_are_free(entry, entries)
            entry.uuid = f"MIG-{stable_uuid(entry.card, entry.profile, entry.placement.start)}"
            entry.gpu_instance, entry.compute_instance = entry.placement.start + 1, 0
        written = _MIG_ENTRIES.dump_python(entries, by_alias=True, exclude_none=True)
        self.changes[MIG_ALLOCATIONS] = orjson.dumps(written).decode()
        return {"NVIDIA_VISIBLE_DEVICES": ",".join(str(entry.uuid) for entry in own)}

    def _check_profile(
        self, entry: _MigEntry, portion: _Portion, profiles: dict[str, MigProfile]
    ) -> None:
        _demand(entry.profile in profiles, f"{entry.card} has no profile {entry.profile}")
        profile = profiles[entry.profile]
        _demand(
            entry.instance in map(profile.at, profile.starts),
            f"{profile.name} has no placement of {entry.placement}",
        )
        _demand(
            (portion.memory_mib, portion.cores) == (profile.memory_mib, profile.cores),
            f"the row must carry the memory and cores of {profile.name}",
        )
        # An instance holds a little less than its part of the card, so a percentage is of slots.
        asked_mib = self._container.amount(_MEMORY)
        percent = 100 * profile.size / max(other.size for other in profiles.values())
        _demand(
            profile.memory_mib >= asked_mib if asked_mib else percent >= _percent(self._container),
            f"{profile.name} has less memory than {self._container.name} asked for",
        )

    def _check_slots_are_free(self, entry: _MigEntry, own_entries: list[_MigEntry]) -> None:
        """An instance lasts as long as its pod, so an init container's can only be reused whole."""
        served = [
            other
            for other in own_entries
            if other.uuid
            and not (
                other.instance == entry.instance
                and other.container < self._index
                and self._containers[other.container].transient
            )
        ]
        for other in (*served, *(e for pod in self._neighbours for e in _mig_entries(pod))):
            overlaps = other.card == entry.card and other.instance.mask & entry.instance.mask
            _demand(not overlaps, f"{entry.profile} overlaps a {other.profile} on {entry.card}")


def _percent(container: Container) -> int:
    return container.amount("nvidia.com/gpumem-percentage") or 100


def _rows(pod: Object, key: str) -> list[list[_Portion]]:
    return [
        [_Portion(card, int(mib), int(cores)) for card, mib, cores in _PORTION.findall(row)]
        for row in _annotations(pod).get(key, "").split(";")[:-1]
    ]


def _mig_entries(pod: Object) -> list[_MigEntry]:
    try:
        return _MIG_ENTRIES.validate_json(_annotations(pod).get(MIG_ALLOCATIONS, "[]"))
    except pydantic.ValidationError as error:
        name = pod["metadata"]["name"]
        raise AdmissionError(f"{MIG_ALLOCATIONS} of {name} is malformed") from error


def _annotations(obj: Object) -> dict[str, str]:
    return dict(obj["metadata"].get("annotations", {}))


def _demand(condition: object, complaint: str) -> None:
    if not condition:
        raise AdmissionError(complaint)
