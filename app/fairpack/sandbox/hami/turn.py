"""The serving of one container: the first whose row is not yet consumed."""

from fairpack.sandbox import admission, publication
from fairpack.sandbox.admission import demand
from fairpack.sandbox.api import Object
from fairpack.sandbox.gpu_spec import GpuSpec
from fairpack.sandbox.hami import record
from fairpack.sandbox.hami.record import ALLOCATED, LOCK, PHASE, TO_ALLOCATE

MEMORY = "nvidia.com/gpumem"


class Turn:
    def __init__(self, node: str, spec: GpuSpec, pod: Object, neighbours: list[Object]) -> None:
        self.node, self.spec, self.pod, self.neighbours = node, spec, pod, neighbours
        self.containers = admission.containers(pod)
        self._check_binding()
        pending = record.rows(pod, TO_ALLOCATE)
        self.index = next(at for at, row in enumerate(pending) if row)
        self.container, self.row = self.containers[self.index], pending[self.index]
        texts = record.annotations(pod)[TO_ALLOCATE].split(";")
        texts[self.index] = ""
        self.changes = {TO_ALLOCATE: ";".join(texts)}
        """The pod's annotations after this turn."""
        if not any(texts):
            self.changes[PHASE] = "success"

    @property
    def percent(self) -> int:
        return self.container.amount("nvidia.com/gpumem-percentage") or 100

    def check_row(self, count: int) -> None:
        demand(
            len(self.row) == count == self.container.amount(publication.GPU),
            f"the row of {self.container.name} has {len(self.row)} devices, but kubelet "
            f"asks for {count} and the container for {self.container.amount(publication.GPU)}",
        )
        cards = self.spec.card_ids(self.node)
        for portion in self.row:
            demand(portion.card in cards, f"{portion.card} is not a card of this node")
            healthy = cards.index(portion.card) not in self.spec.unhealthy
            demand(healthy, f"{portion.card} is unhealthy")

    def _check_binding(self) -> None:
        annotations = record.annotations(self.pod)
        bound_to = self.pod["spec"].get("nodeName")
        demand(bound_to == self.node, f"the pod in {LOCK} is not bound to this node")
        demand(annotations.get("hami.io/vgpu-node") == self.node, "hami.io/vgpu-node is wrong")
        demand(annotations.get("hami.io/bind-time", "").isdigit(), "hami.io/bind-time is wrong")
        demand(annotations.get(PHASE) == "allocating", f"{PHASE} is not allocating")
        for key in (TO_ALLOCATE, ALLOCATED):
            text = annotations.get(key, "")
            demand(record.ROWS.fullmatch(text), f"{key} {text!r} is malformed")
            demand(text.count(";") == len(self.containers), f"{key} needs a row per container")
        pending, recorded = record.rows(self.pod, TO_ALLOCATE), record.rows(self.pod, ALLOCATED)
        demand(any(pending), f"{TO_ALLOCATE} has no row left")
        for container, to_do, row in zip(self.containers, pending, recorded, strict=True):
            demand(to_do in ([], row), f"{TO_ALLOCATE} and {ALLOCATED} disagree")
            asks = container.amount(publication.GPU) > 0
            demand(bool(row) == asks, f"the row of {container.name} belongs to another container")
