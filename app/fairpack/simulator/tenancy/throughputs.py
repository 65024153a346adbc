"""Reads job speeds from a table of Gavel's measured throughputs."""

from collections import defaultdict
from pathlib import Path

from fairpack.model.errors import InputError
from fairpack.simulator import table
from fairpack.simulator.tenancy.workload import CARD_COUNTS, GPU_TYPES, Speeds

_COLUMNS = ("job_type", "scale_factor", "gpu_type", "steps_per_second")


def read_speeds(path: Path) -> Speeds:
    """A speed of zero, or none, means that the job cannot run on the type."""
    speeds: dict[int, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for row in table.read(path, _COLUMNS):
        gpu_type = row.required("gpu_type").upper()
        if gpu_type not in GPU_TYPES:
            raise row.error(f"gpu_type is {gpu_type!r}; write one of {', '.join(GPU_TYPES)}")
        job = speeds[row.integer("scale_factor")][row.name("job_type")]
        if gpu_type in job:
            raise row.error("an earlier row has the same job_type, scale_factor and gpu_type")
        job[gpu_type] = row.number("steps_per_second")
    for cards in CARD_COUNTS:
        if not speeds[cards]:
            raise InputError(f"{path}: no row has a scale_factor of {cards}")
        for name, job in speeds[cards].items():
            if not job.get(GPU_TYPES[-1]):
                raise InputError(f"{path}: {name} on {cards} GPUs has no {GPU_TYPES[-1]} speed")
            speeds[cards][name] = {gpu_type: speed for gpu_type, speed in job.items() if speed}
    return speeds
