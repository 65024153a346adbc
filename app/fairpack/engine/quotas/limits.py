"""What quotas keep from one pod, and for whose sake."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fairpack.engine.quotas.queue import Queue
from fairpack.model.allocation import Allocation
from fairpack.model.refusal import Refusal
from fairpack.placement.arrays import Bools
from fairpack.placement.fleet import Fleet


class Bar(NamedTuple):
    refusal: Refusal
    beneficiary: Queue | None = None


@dataclass(slots=True)
class Limits:
    types: dict[str, Bar] = field(default_factory=dict)
    rows: dict[int, Bar] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.types or self.rows)

    @property
    def beneficiaries(self) -> list[Queue]:
        bars = (*self.types.values(), *self.rows.values())
        return list(dict.fromkeys(bar.beneficiary for bar in bars if bar.beneficiary))

    def open_rows(self, fleet: Fleet) -> Bools | None:
        """None if all are."""
        if not self.rows:
            return None
        rows = np.ones(len(fleet.nodes), bool)
        rows[list(self.rows)] = False
        return rows

    def bar_on(self, allocation: Allocation, fleet: Fleet) -> Bar | None:
        row, granted = fleet.rows[allocation.node], {grant.device for grant in allocation.grants}
        for device in fleet.nodes[row].devices:
            if device.id in granted and device.kind.gpu_type in self.types:
                return self.types[device.kind.gpu_type]
        return self.rows.get(row)
