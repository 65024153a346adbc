"""HAMi's node lock. Packing sends bursts to one node, so its binds take turns."""

import asyncio
import contextlib
import logging
import time
import weakref
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus

from fairpack.kube.api import Api, ApiError, Object
from fairpack.kube.waiting import backoff
from fairpack.model.errors import FairpackError
from fairpack.model.pod import Pod
from fairpack.stacks.hami import lock

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 5.0
"""How long a bind waits for any one holder."""
_UNLOCK_ATTEMPTS = 5
_SWEEP_SECONDS = 10.0


class LockError(FairpackError):
    """The lock was not taken."""


@dataclass
class _Queue:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    pods: list[Pod] = field(default_factory=list)


class NodeLocks:
    def __init__(self, api: Api, leads: Callable[[], bool]) -> None:
        self._api, self._leads = api, leads
        self._queues: weakref.WeakValueDictionary[str, _Queue] = weakref.WeakValueDictionary()

    @contextlib.asynccontextmanager
    async def handed_to(self, pod: Pod, node: str, deadline: float) -> AsyncIterator[None]:
        """The lock names the pod during the block and, unless that fails, until it is admitted."""
        queue = self._queues.setdefault(node, _Queue())
        queue.pods.append(pod)
        async with queue.turn:
            value = lock.value(pod, time.time())
            try:
                await self._lock(node, value, queue, deadline)
                yield
            except FairpackError:
                await self._unlock(node, value)
                raise
            finally:
                queue.pods.remove(pod)

    async def sweep(self, seen: Mapping[str, str]) -> None:
        """Removes the locks, of those `seen` by node, that a crash or a deleted pod left behind."""
        while True:
            for node, value in list(seen.items()):
                held = lock.parse(value)
                if held.outlasted_bind(time.time()) and node not in self._queues:
                    with contextlib.suppress(ApiError):
                        if not await self._stands(held, node, _Queue()):
                            await self._unlock(node, value)
            await asyncio.sleep(_SWEEP_SECONDS)

    async def _lock(self, node: str, value: str, queue: _Queue, deadline: float) -> None:
        obstacle, since = f"too many pods are waiting to start on node {node}", time.monotonic()
        for delay in backoff(0.02, 0.2):
            if time.monotonic() > min(deadline, since + _PATIENCE_SECONDS) or not self._leads():
                raise LockError(obstacle)
            found = await self._try_lock(node, value, queue)
            if found is None:
                return
            if found != obstacle:
                obstacle, since = found, time.monotonic()
            await asyncio.sleep(delay)

    async def _try_lock(self, node: str, value: str, queue: _Queue) -> str | None:
        """Returns what stands in the way."""
        try:
            metadata, held = await self._read(node)
            if held not in ("", value) and await self._stands(lock.parse(held), node, queue):
                holder = lock.parse(held)
                name = f"pod {holder.namespace}/{holder.name}" if holder.name else "another pod"
                return f"node {node} is locked for {name}, which has not been admitted yet"
            await self._write(metadata, value)
        except ApiError as error:
            if not _may_pass(error):
                raise
            return f"cannot lock node {node}: {error}"
        return None

    async def _stands(self, held: lock.Lock, node: str, queue: _Queue) -> bool:
        """Whether the plugin may still need this lock. It needs none for a pod in our queue."""
        if held.expired(time.time()) or any(held.held_by(pod) for pod in queue.pods):
            return False
        if not held.name:
            return True
        holder = await self._api.find_pod(held.namespace, held.name)
        if holder is None or holder["status"].get("phase") in ("Succeeded", "Failed"):
            return False
        if bound_to := holder["spec"].get("nodeName"):
            return bool(bound_to == node)
        return not held.outlasted_bind(time.time())

    async def _unlock(self, node: str, value: str) -> None:
        for _, delay in zip(range(_UNLOCK_ATTEMPTS), backoff(), strict=False):
            try:
                metadata, held = await self._read(node)
                if held == value:
                    await self._write(metadata, None)
                return
            except ApiError as error:
                log.warning("unlocking node %s: %s", node, error)
                if not _may_pass(error):
                    return
            await asyncio.sleep(delay)

    async def _read(self, node: str) -> tuple[Object, str]:
        metadata = (await self._api.get(f"/api/v1/nodes/{node}"))["metadata"]
        return metadata, metadata.get("annotations", {}).get(lock.KEY, "")

    async def _write(self, seen: Object, value: str | None) -> None:
        metadata = {"resourceVersion": seen["resourceVersion"], "annotations": {lock.KEY: value}}
        await self._api.patch(f"/api/v1/nodes/{seen['name']}", {"metadata": metadata})


def _may_pass(error: ApiError) -> bool:
    return error.transient or error.status == HTTPStatus.CONFLICT
