"""The workload mix: which requests to keep room for."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping

from fairpack.model.node import Kind, Sharing
from fairpack.model.request import Claim, Request, Share

Workload = Mapping[Request, float]
"""How many pods make each request."""

RECENT_PODS = 2000
DRIFT = 0.03
"""The total variation distance at which the workload is renewed, and every cached score with it."""
STARTER_PODS = 100
"""Until this many pods have been counted, the usual sizes are assumed beside them."""


class Mix:
    """Counts the running and pending pods, and once more the latest arrivals, even if gone.

    So the mix follows a change of workload while the old pods still run, and remembers short ones.
    """

    def __init__(self, known: Iterable[Request] | None = None) -> None:
        """With `known`, the mix is that and learns nothing."""
        self._learns = known is None
        self._workload: Workload = Counter(known)
        self._live: dict[str, Request] = {}
        self._recent: deque[Request] = deque()
        self._counts: Counter[Request] = Counter()
        self._changes = 0
        self._kinds = 0

    def observe(self, uid: str, request: Request) -> None:
        """Safe to repeat."""
        if uid in self._live or not self._learns:
            return
        self._live[uid] = request
        self._recent.append(request)
        self._counts[request] += 2
        self._changes += 1
        if len(self._recent) > RECENT_PODS:
            self._drop(self._recent.popleft())

    def forget(self, uid: str) -> None:
        if request := self._live.pop(uid, None):
            self._drop(request)
            self._changes += 1

    def workload(self, kinds: list[Kind]) -> Workload:
        """The very same object is returned until the mix has drifted."""
        pods = len(self._live) + len(self._recent)
        if self._learns and (self._changes > pods // 64 or len(kinds) != self._kinds):
            counts = Counter(self._counts)
            if len(self._recent) < STARTER_PODS:
                counts.update(_starters(kinds))
            if _distance(counts, self._workload) > DRIFT:
                self._workload = counts
            self._changes, self._kinds = 0, len(kinds)
        return self._workload

    def _drop(self, request: Request) -> None:
        self._counts[request] -= 1
        if not self._counts[request]:
            del self._counts[request]


def _starters(kinds: list[Kind]) -> list[Request]:
    claims = []
    for kind in kinds:
        if kind.resource:
            claims += [Claim(kind.resource, count) for count in (1, 2, 4, 8)]
        if kind.sharing is not Sharing.COUNTED:
            claims += [Claim(kind.resource, share=Share(milli)) for milli in (250, 500)]
    return [Request(claims=(claim,)) for claim in dict.fromkeys(claims)]


def _distance(a: Workload, b: Workload) -> float:
    total_a, total_b = sum(a.values()), sum(b.values())
    if not total_a or not total_b:
        return float(total_a != total_b)
    return 1 - sum(min(pods / total_a, b.get(each, 0) / total_b) for each, pods in a.items())
