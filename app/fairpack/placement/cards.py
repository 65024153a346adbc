"""The exact choice of cards on one node. Every grant that Fairpack makes comes from here."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations, islice
from typing import NamedTuple

from fairpack.model.allocation import Grant
from fairpack.model.node import Device, Node
from fairpack.model.request import Arrangement, CardRules, Claim, Request
from fairpack.placement import instances, room, topology
from fairpack.placement.room import Need, Room

SEARCH_LIMIT = 256
"""How many choices are tried for a pod with several GPU containers before the node is given up."""

_NO_RULES = CardRules()


class CardChooser:
    def __init__(self, instance_cost: instances.InstanceCost = instances.lowest_start) -> None:
        build = functools.partial(instances.spot_table, cost=instance_cost)
        self.spot_table = functools.lru_cache(maxsize=128)(build)

    def choose(
        self, node: Node, rooms: dict[str, Room], request: Request, tries: int = SEARCH_LIMIT
    ) -> tuple[Grant, ...] | None:
        """Grants for all of the request's claims, or None."""
        search = _Search(self, node, request, tries)
        if len(request.claims) > 1 and search.is_hopeless(rooms):
            return None
        return search.complete(rooms, request.claims, ())

    def grant(self, device: Device, free: Room, request: Request) -> tuple[Grant, ...] | None:
        """The same for a request of one card, when the policy has chosen the card."""
        (claim,) = request.claims
        need = room.need_of(claim, device.kind)
        if not (need and need.fits(free) and request.accepts(device.kind)):
            return None
        if not need.profiles:
            return (_grant(claim, _Candidate(device, need, ()), None),)
        spots = self.spot_table(device.kind, need.profiles).spots[free.amount]
        return (_grant(claim, _Candidate(device, need, spots), spots[0]),) if spots else None


class _Candidate(NamedTuple):
    """A device that can serve a claim."""

    device: Device
    need: Need
    spots: Sequence[instances.Spot]


class _Search:
    """Serves the claims in container order, and backs up when a later one finds no room."""

    def __init__(self, chooser: CardChooser, node: Node, request: Request, tries: int) -> None:
        self._chooser, self._node, self._request = chooser, node, request
        self._rules = request.rules or _NO_RULES
        self._devices = {device.id: device for device in node.devices}
        self._tries_left = tries

    def is_hopeless(self, rooms: dict[str, Room]) -> bool:
        """Whether like claims outnumber their places, which a search learns only at its limit."""
        copies: Counter[Claim] = Counter()
        for claim in self._request.claims:
            copies[Claim(claim.resource, claim.count, claim.share)] += not claim.transient
        for claim, lasting in copies.items():
            found = list(self._candidates(claim, rooms))
            places = sum(each.need.most_times_in(rooms[each.device.id]) for each in found)
            if not found or places < lasting * found[0].need.devices:
                return True
        return False

    def complete(
        self, rooms: dict[str, Room], claims: tuple[Claim, ...], granted: tuple[Grant, ...]
    ) -> tuple[Grant, ...] | None:
        if not claims:
            return granted
        candidates = self._ranked(self._candidates(claims[0], rooms), claims[0], rooms, granted)
        for grants in self._choices(claims[0], candidates, rooms):
            done = self.complete(self._after(rooms, grants), claims[1:], granted + grants)
            self._tries_left -= done is None
            if done is not None or self._tries_left <= 0:
                return done
        return None

    def _candidates(self, claim: Claim, rooms: dict[str, Room]) -> Iterator[_Candidate]:
        kind, need = None, None
        for device in self._node.devices:
            if device.kind is not kind:
                kind = device.kind
                need = room.need_of(claim, kind) if self._request.accepts(kind) else None
                profiles = need.profiles if need else ()
                spots = self._chooser.spot_table(kind, profiles).spots if profiles else []
            free = rooms[device.id]
            if need and need.fits(free) and self._rules.allows_id(device.id):
                if not spots:
                    yield _Candidate(device, need, ())
                elif spots[free.amount]:
                    yield _Candidate(device, need, spots[free.amount])

    def _ranked(
        self,
        candidates: Iterator[_Candidate],
        claim: Claim,
        rooms: dict[str, Room],
        granted: tuple[Grant, ...],
    ) -> list[_Candidate]:
        # What an init container held is free again for the pod's later containers, at no cost.
        reusable = {grant.device for grant in granted if grant.transient}
        arrangement, links = self._rules.arrangement, self._node.links
        keeps_good_links = arrangement is Arrangement.TOPOLOGY and claim.count == 1

        def rank(candidate: _Candidate) -> tuple[float, ...]:
            card, free = candidate.device.id, rooms[candidate.device.id]
            free_gpus = room.free_gpus(free, candidate.device.kind)
            if arrangement is Arrangement.SPREAD:
                return card not in reusable, -free_gpus, -free.slots
            return (
                card not in reusable,
                topology.connectedness(card, list(rooms), links) if keeps_good_links else 0,
                candidate.spots[0].cost if candidate.spots else 0,
                free_gpus,
            )

        return sorted(candidates, key=rank)

    def _choices(
        self, claim: Claim, candidates: list[_Candidate], rooms: dict[str, Room]
    ) -> Iterator[tuple[Grant, ...]]:
        """Ways to serve one claim, best first."""
        if not candidates:
            return
        if candidates[0].need.devices == 1:
            for candidate in self._distinct(candidates, rooms):
                spots: Sequence[instances.Spot | None] = candidate.spots
                for spot in spots or [None]:
                    yield (_grant(claim, candidate, spot),)
            return
        groups = self._groups(candidates)
        for group in groups:
            for cards in self._sets_of(claim.count, group):
                yield tuple(_grant(claim, card, next(iter(card.spots), None)) for card in cards)
        for group in groups:
            if len(group) < claim.count and (grants := self._sharing_cards(claim, group, rooms)):
                yield grants

    def _distinct(self, candidates: list[_Candidate], rooms: dict[str, Room]) -> list[_Candidate]:
        """Of cards that are alike, the first: if it leads nowhere, neither do the others."""
        firsts: dict[object, _Candidate] = {}
        for each in candidates:
            firsts.setdefault((each.need, rooms[each.device.id], each.device.numa), each)
        return list(firsts.values())

    def _groups(self, candidates: list[_Candidate]) -> list[list[_Candidate]]:
        """The sets from which one container's cards may be drawn."""
        if not self._rules.same_numa:
            return [candidates]
        numas = dict.fromkeys(each.device.numa for each in candidates)
        return [[each for each in candidates if each.device.numa == numa] for numa in numas]

    def _sets_of(self, count: int, group: list[_Candidate]) -> Iterator[Sequence[_Candidate]]:
        if self._node.links and len(group) > count:
            by_id = {each.device.id: each for each in group}
            best = topology.best_connected(list(by_id), count, self._node.links)
            yield [by_id[card] for card in best]
        yield from islice(combinations(group, count), SEARCH_LIMIT)

    def _sharing_cards(
        self, claim: Claim, group: list[_Candidate], rooms: dict[str, Room]
    ) -> tuple[Grant, ...] | None:
        """MIG instances, dealt round the cards, when there are too few cards for one each."""
        cards = {each.device.id for each in group if each.spots}
        grants: tuple[Grant, ...] = ()
        while len(grants) < claim.count:
            candidates = self._candidates(claim, self._after(rooms, grants))
            more = [_grant(claim, c, c.spots[0]) for c in candidates if c.device.id in cards]
            if not more:
                return None
            grants += tuple(more)
        return grants[: claim.count]

    def _after(self, rooms: dict[str, Room], grants: tuple[Grant, ...]) -> dict[str, Room]:
        """What is left for the pod's next container."""
        left = dict(rooms)
        for grant in grants:
            kind = self._devices[grant.device].kind
            if room.outlasts_container(grant, kind):
                left[grant.device] = room.without(left[grant.device], grant, kind)
        return left


def _grant(claim: Claim, candidate: _Candidate, spot: instances.Spot | None) -> Grant:
    amount, cores, _ = candidate.need.takes
    if spot:
        amount, cores = spot.profile.memory_mib, spot.profile.cores
    instance = spot.instance if spot else None
    return Grant(candidate.device.id, amount, cores, instance, claim.container, claim.transient)
