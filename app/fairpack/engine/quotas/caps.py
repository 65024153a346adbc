"""Holds the placement that was found to the tenant's caps, which `Limits` does only by estimate."""

from collections.abc import Callable, Mapping

import numpy as np

from fairpack.engine.quotas.books import Books
from fairpack.fairness.account import Account
from fairpack.model.allocation import Allocation
from fairpack.model.request import Request
from fairpack.placement.arrays import Bools

Find = Callable[[Request, Bools | None], Allocation | None]
"""Placement's choice for a request, among some rows or all."""

NODES_TRIED = 32


class CappedSearch:
    """Containers that would share an empty card may take several on a busy node, and count more."""

    def __init__(self, books: Books, account: Account, find: Find) -> None:
        self._books, self._account, self._find = books, account, find
        self.overrun: Mapping[str, float] = {}
        """By type: the GPUs of the smallest placement that a cap ruled out."""

    def find(self, request: Request, rows: Bools | None) -> Allocation | None:
        if not self._account.tenant.is_capped:
            return self._find(request, rows)
        fleet = self._books.inventory.fleet
        rows = np.ones(len(fleet.nodes), bool) if rows is None else rows.copy()
        for _ in range(NODES_TRIED):
            if not (allocation := self._find(request, rows)):
                break
            if not self._account.broken_cap(gpus := self._books.size_of(allocation)):
                return allocation
            self.overrun = min(self.overrun or gpus, gpus, key=lambda each: sum(each.values()))
            rows[fleet.rows[allocation.node]] = False
        return None
