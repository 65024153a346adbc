"""Every way to place one request on some nodes, as the device states that each would leave."""

from typing import NamedTuple

import numpy as np

from fairpack.model.node import Sharing
from fairpack.model.request import Arrangement, Request
from fairpack.placement import room
from fairpack.placement.arrays import Bools, Ints
from fairpack.placement.cards import SEARCH_LIMIT, CardChooser
from fairpack.placement.fleet import Fleet
from fairpack.placement.states import LEVELS

CLUSTER_SEARCH_LIMIT = 4096
MIN_TRIES = 4
"""Dead ends are shared among the nodes, so that one awkward pod cannot stall a large cluster."""

_NEVER = room.Room(*[np.iinfo(np.intp).max] * 3)


class Moves(NamedTuple):
    """Parallel arrays, with one entry for each way."""

    rows: Ints
    columns: Ints
    """The device taken, or the first of them."""
    before: Ints
    after: Ints
    """The state of each of the node's devices."""


class MoveFinder:
    """Finds one request's moves.

    One claim is arithmetic on whole arrays. Several containers, rules about single cards and
    several MIG instances need a search, which runs once for each distinct state of a node.
    """

    def __init__(
        self, fleet: Fleet, request: Request, chooser: CardChooser, *, every_card: bool
    ) -> None:
        self._fleet, self._request, self._chooser = fleet, request, chooser
        self._every_card = every_card
        self._is_simple = _is_simple(request)
        self._mig_tables: dict[int, Ints] = {}
        kinds = fleet.states.kinds
        self._requires = np.full((len(kinds), 3), _NEVER)
        self._takes = np.zeros((len(kinds), 3), np.intp)
        self._devices = np.zeros(len(kinds), np.intp)
        for number, kind in enumerate(kinds if request.claims else ()):
            need = room.need_of(request.claims[0], kind)
            if need and request.accepts(kind):
                self._devices[number], self._takes[number], self._requires[number], _ = need
                if kind.sharing is Sharing.DYNAMIC_MIG:
                    self._mig_tables[number] = chooser.spot_table(kind, need.profiles).mask_after

    def on(self, rows: Ints) -> Moves:
        fleet, request = self._fleet, self._request
        rows = rows[
            fleet.is_open[rows]
            & (fleet.cpu_milli[rows] >= request.cpu_milli)
            & (fleet.memory_mib[rows] >= request.memory_mib)
        ]
        before = fleet.state.take(rows, axis=0)
        if not request.claims:
            return Moves(rows, np.zeros_like(rows), before, before)
        fits, taken = self._first_claim_on_each_device(rows)
        if not self._is_simple:
            return self._searched(rows[fits.any(axis=1)])
        if request.claims[0].count == 1 and self._every_card:
            return _each_card(rows, before, fits, taken)
        if request.claims[0].count == 1 or not self._mig_tables:
            return self._tightest_cards(rows, before, fits, taken)
        is_mig = np.isin(fleet.kind[rows], list(self._mig_tables)).sum(axis=1) > 0
        parts = (
            self._tightest_cards(rows, before, fits & ~is_mig[:, None], taken),
            self._searched(rows[is_mig & fits.any(axis=1)]),
        )
        return Moves(*map(np.concatenate, zip(*parts, strict=True)))

    def _first_claim_on_each_device(self, rows: Ints) -> tuple[Bools, Ints]:
        """Whether each device can serve the claim, and if so the state in which it is left."""
        # Here and below, `take` is several times as fast as indexing.
        all_kinds = self._fleet.kind.take(rows, axis=0)
        rooms = self._fleet.room.take(rows, axis=0).reshape(-1, 3)
        enough = rooms >= self._requires.take(all_kinds.ravel(), axis=0)
        (devices,) = (enough[:, 0] & enough[:, 1] & enough[:, 2]).nonzero()
        kinds = all_kinds.take(devices)
        left = rooms.take(devices, axis=0) - self._takes.take(kinds, axis=0)
        for number, mask_after in self._mig_tables.items():
            cards = kinds == number
            left[cards, 0] = mask_after[left[cards, 0]]
        taken = np.zeros(all_kinds.shape, np.intp)
        taken.put(devices, self._fleet.states.encode(kinds, left) * (left[:, 0] >= 0))
        return taken > 0, taken

    def _tightest_cards(self, rows: Ints, before: Ints, fits: Bools, taken: Ints) -> Moves:
        wanted = (self._devices[self._fleet.kind[rows]] * fits).max(axis=1, initial=1)
        enough = fits.sum(axis=1) >= wanted
        rows, before, fits, taken = rows[enough], before[enough], fits[enough], taken[enough]
        free_milli = np.where(fits, self._fleet.states.free_milli[before], np.inf)
        order = free_milli.argsort(axis=1, kind="stable")
        chosen = order.argsort(axis=1) < wanted[enough, None]
        return Moves(rows, order[:, 0], before, np.where(chosen, taken, before))

    def _searched(self, rows: Ints) -> Moves:
        fleet, rules = self._fleet, self._request.rules
        if rules and (rules.ids or rules.barred_ids or rules.same_numa):
            examples, example_of = rows, np.arange(len(rows))
        else:
            states = np.dstack([fleet.room[rows], fleet.kind[rows]])
            _, firsts, example_of = np.unique(
                states, return_index=True, return_inverse=True, axis=0
            )
            examples = rows[firsts]
        rooms, found = fleet.room[examples], np.zeros(len(examples), bool)
        tries = min(max(CLUSTER_SEARCH_LIMIT // max(len(examples), 1), MIN_TRIES), SEARCH_LIMIT)
        for place, row in enumerate(examples.tolist()):
            node, left = fleet.nodes[row], fleet.rooms(row)
            if grants := self._chooser.choose(node, left, self._request, tries):
                room.charge(left, grants, {device.id: device for device in node.devices})
                rooms[place, : len(left)], found[place] = list(left.values()), True
        example_of = example_of.ravel()
        after = fleet.states.encode(fleet.kind[examples], rooms)[example_of][found[example_of]]
        rows = rows[found[example_of]]
        return Moves(rows, np.zeros_like(rows), fleet.state[rows], after)


def names_the_card(request: Request) -> bool:
    """Whether the column of a move is the one card that the request would take."""
    return _is_simple(request) and request.claims[0].count == 1


def _is_simple(request: Request) -> bool:
    rules = request.rules
    return len(request.claims) == 1 and not (
        rules
        and (
            rules.ids
            or rules.barred_ids
            or rules.same_numa
            or rules.arrangement is not Arrangement.PACKED
        )
    )


def _each_card(rows: Ints, before: Ints, fits: Bools, taken: Ints) -> Moves:
    # A card that is just like its neighbour could only tie with it, and would lose the tie.
    width, outcome = before.shape[1], (before * LEVELS + taken).ravel()
    is_new = np.ones(before.shape, bool)
    is_new.ravel()[1:] = outcome[1:] != outcome[:-1]
    is_new[:, 0] = True
    (devices,) = (fits & is_new).ravel().nonzero()
    places, columns = np.divmod(devices, width)
    before = before.take(places, axis=0)
    after = before.copy()
    after.put(np.arange(0, after.size, width) + columns, taken.take(devices))
    return Moves(rows[places], columns, before, after)
