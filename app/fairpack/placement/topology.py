"""The best-connected cards of a node."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations

Links = Mapping[tuple[str, str], int]

EXHAUSTIVE_LIMIT = 128
"""Covers every choice on 8 cards. On 16 there can be 12,870, so the search there is greedy."""


def best_connected(cards: Sequence[str], count: int, links: Links) -> list[str]:
    """The `count` cards with the highest sum of pair scores. Ties go to the earlier cards."""
    scores = [[_score(links, a, b) for b in cards] for a in cards]
    places = range(len(cards))
    groups: list[Sequence[int]]
    if math.comb(len(cards), count) <= EXHAUSTIVE_LIMIT:
        groups = list(combinations(places, count))
    else:
        groups = [_grow(seed, count, scores) for seed in places]
    best = max(groups, key=lambda group: sum(scores[a][b] for a, b in combinations(group, 2)))
    return [cards[place] for place in best]


def connectedness(card: str, others: Sequence[str], links: Links) -> int:
    return sum(_score(links, card, other) for other in others)


def _grow(seed: int, count: int, scores: list[list[int]]) -> list[int]:
    group = [seed]
    pull = {place: score for place, score in enumerate(scores[seed]) if place != seed}
    while len(group) < count:
        group.append(nearest := max(pull, key=pull.__getitem__))
        pull = {place: p + scores[nearest][place] for place, p in pull.items() if place != nearest}
    return sorted(group)


def _score(links: Links, a: str, b: str) -> int:
    return links.get((a, b)) or links.get((b, a), 0)
