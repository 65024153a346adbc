"""Two ways to wait."""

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
