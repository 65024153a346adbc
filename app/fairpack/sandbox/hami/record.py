"""What a scheduler writes on a pod for the plugin."""

import re
from typing import NamedTuple

import orjson
import pydantic

from fairpack.model.mig import MigInstance
from fairpack.sandbox.admission import AdmissionError
from fairpack.sandbox.api import Object

LOCK = "hami.io/mutex.lock"
PHASE = "hami.io/bind-phase"
TO_ALLOCATE = "hami.io/vgpu-devices-to-allocate"
ALLOCATED = "hami.io/vgpu-devices-allocated"
MIG_ALLOCATIONS = "hami.io/vgpu-mig-allocations"

_PORTION = re.compile(r"([^,:;]+),NVIDIA,(\d+),(\d+):")
ROWS = re.compile(rf"(({_PORTION.pattern})*;)+")


class Portion(NamedTuple):
    card: str
    memory_mib: int
    cores: int


class _Placement(pydantic.BaseModel, strict=True):
    start: int = pydantic.Field(ge=0, le=64)
    size: int = pydantic.Field(ge=1, le=64)


class MigEntry(pydantic.BaseModel, strict=True):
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


_MIG_ENTRIES = pydantic.TypeAdapter(list[MigEntry])


def rows(pod: Object, key: str) -> list[list[Portion]]:
    return [
        [Portion(card, int(mib), int(cores)) for card, mib, cores in _PORTION.findall(row)]
        for row in annotations(pod).get(key, "").split(";")[:-1]
    ]


def mig_entries(pod: Object) -> list[MigEntry]:
    try:
        return _MIG_ENTRIES.validate_json(annotations(pod).get(MIG_ALLOCATIONS, "[]"))
    except pydantic.ValidationError as error:
        name = pod["metadata"]["name"]
        raise AdmissionError(f"{MIG_ALLOCATIONS} of {name} is malformed") from error


def mig_text(entries: list[MigEntry]) -> str:
    written = _MIG_ENTRIES.dump_python(entries, by_alias=True, exclude_none=True)
    return orjson.dumps(written).decode()


def annotations(obj: Object) -> dict[str, str]:
    return dict(obj["metadata"].get("annotations", {}))
