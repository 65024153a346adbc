"""Ways to wait."""

import asyncio
import math
import random
import time
from collections.abc import Callable, Iterator

_POLL_SECONDS = 0.05


def backoff(first_seconds: float = 0.05, most_seconds: float = 2.0) -> Iterator[float]:
    """Delays that double up to a limit, with jitter so that callers who fail together part."""
    seconds = first_seconds
    while True:
        yield seconds * random.uniform(0.5, 1.0)
        seconds = min(2 * seconds, most_seconds)


async def until(condition: Callable[[], object], seconds: float = math.inf) -> bool:
    """Whether the condition came true in time. It is polled, so it may depend on the clock."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        await asyncio.sleep(_POLL_SECONDS)
    return True


class Convoy:
    """Makes callers leave together, at most once an interval. After a lull, one leaves at once."""

    def __init__(self, seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._seconds, self._clock = seconds, clock
        self._leaves_at = -math.inf

    def join(self) -> float:
        """The seconds that the caller should wait."""
        now = self._clock()
        if now >= self._leaves_at:
            self._leaves_at = max(now, self._leaves_at + self._seconds)
        return self._leaves_at - now
