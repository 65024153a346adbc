"""Shares of a card's memory and cores."""

from collections.abc import Iterator

from fairpack.sandbox import admission, publication
from fairpack.sandbox.admission import demand
from fairpack.sandbox.hami import record
from fairpack.sandbox.hami.record import ALLOCATED, Portion
from fairpack.sandbox.hami.turn import MEMORY, Turn


def grant(turn: Turn) -> dict[str, str]:
    cards = [portion.card for portion in turn.row]
    demand(len(set(cards)) == len(cards), "a container's cards must be distinct")
    memory_mib = turn.spec.hardware.memory_mib
    asked_mib = turn.container.amount(MEMORY) or memory_mib * turn.percent // 100
    cores = min(turn.container.amount("nvidia.com/gpucores"), 100)
    held = [*_portions_held(turn), *turn.row]
    for portion in turn.row:
        demand(
            portion.memory_mib == asked_mib and portion.cores in ((cores,) if cores else (0, 100)),
            f"{portion.memory_mib} MiB and {portion.cores} cores are not what "
            f"{turn.container.name} asked for",
        )
        sharers = [other for other in held if other.card == portion.card]
        for what, used, limit in (
            ("MiB", sum(sharer.memory_mib for sharer in sharers), memory_mib),
            ("cores", sum(sharer.cores for sharer in sharers), 100),
            ("containers", len(sharers), publication.hami_slots(turn.spec)),
        ):
            demand(used <= limit, f"{portion.card} would hold {used} {what} of {limit}")
    return {
        "NVIDIA_VISIBLE_DEVICES": ",".join(cards),
        "CUDA_DEVICE_SM_LIMIT": str(turn.row[0].cores),
    } | {f"CUDA_DEVICE_MEMORY_LIMIT_{at}": f"{p.memory_mib}m" for at, p in enumerate(turn.row)}


def _portions_held(turn: Turn) -> Iterator[Portion]:
    """By the containers that will be running when this one starts."""
    for pod in turn.neighbours:
        # From the end, because older releases wrote no rows for init containers.
        containers, rows = admission.containers(pod), record.rows(pod, ALLOCATED)
        pairs = zip(reversed(containers), reversed(rows), strict=False)
        yield from (part for container, row in pairs if not container.transient for part in row)
    served = record.rows(turn.pod, ALLOCATED)[: turn.index]
    for container, row in zip(turn.containers, served, strict=False):
        if not container.transient:
            yield from row
