"""The largest part of a request that still fits."""

import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from fairpack.model.node import WHOLE
from fairpack.model.request import Claim, Request, Share

_PERCENT = WHOLE // 100

_Dial = tuple[Sequence[int], int, Callable[[int], Claim]]
"""The lower settings in rising order, the present one, and the claim at a setting."""


def largest(request: Request, fits: Callable[[Request], bool]) -> tuple[Request, float] | None:
    """The request with one claim turned down, and the part of that claim which is lost."""
    found = (_turned_down(request, at, fits) for at in range(len(request.claims)))
    return min(filter(None, found), key=lambda smaller: smaller[1], default=None)


def _turned_down(
    request: Request, at: int, fits: Callable[[Request], bool]
) -> tuple[Request, float] | None:
    def having(claim: Claim) -> Request:
        return replace(request, claims=(*request.claims[:at], claim, *request.claims[at + 1 :]))

    def highest(settings: Sequence[int], claim_at: Callable[[int], Claim]) -> int:
        first_unfit = bisect.bisect(settings, False, key=lambda n: not fits(having(claim_at(n))))
        return settings[first_unfit - 1]

    for settings, present, claim_at in _dials(request.claims[at]):
        if settings and fits(having(claim_at(settings[0]))):
            setting = highest(settings, claim_at)
            return having(claim_at(setting)), 1 - setting / present
    return None


def _dials(claim: Claim) -> Iterator[_Dial]:
    yield range(1, claim.count), claim.count, lambda count: replace(claim, count=count)
    if claim.count > 1:
        return
    share = claim.share or Share()
    yield (
        range(1, share.cores),
        share.cores,
        lambda n: replace(claim, share=replace(share, cores=n)),
    )
    if share.memory_mib:
        field, present, step = "memory_mib", share.memory_mib, 1
    else:
        field, present, step = "milli", share.milli, _PERCENT

    def resized(size: int, cores: int) -> Claim:
        return replace(claim, share=replace(share, cores=cores, **{field: size}))

    sizes = range(step, present, step)
    yield sizes, present, lambda size: resized(size, share.cores)
    yield sizes, present, lambda size: resized(size, -(-share.cores * size // present))
