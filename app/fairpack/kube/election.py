"""Which replica decides. A term is one unbroken spell of one holder of a Lease."""

import asyncio
import logging
import time
import uuid
from datetime import UTC, datetime
from http import HTTPStatus

from fairpack.kube.api import Api, ApiError, Object

log = logging.getLogger(__name__)

LEADER_URL = "fairpack.io/leader-url"
_POLL_SECONDS = 0.5
_TRUSTED_PART = 2 / 3
"""A leader trusts a renewal for this part of the Lease's duration. Others wait out all of it."""


class Election:
    """The election of a lone replica, which always leads."""

    handover_seconds = 0.0
    """How long a new leader waits for the last one's final Bindings to land."""

    @property
    def term(self) -> str | None:
        """Names the term in which this replica leads now, if it does."""
        return "alone"

    @property
    def leader_url(self) -> str | None:
        """Where another replica, which leads, takes the verbs."""
        return None

    async def run(self) -> None:
        """Keeps `term` current."""

    async def resign(self) -> None:
        """Lets another replica take over at once. `run` must have stopped."""


class SidecarElection(Election):
    """Leads while the kube-scheduler on the same host holds its Lease."""

    handover_seconds = 2 * _POLL_SECONDS

    def __init__(self, api: Api, lease: str, identity: str) -> None:
        namespace, self._name = lease.split("/")
        self._leases = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._path = f"{self._leases}/{self._name}"
        self._api, self._identity = api, identity
        self._lease: Object = {"spec": {}, "metadata": {}}
        self._renewed = 0.0

    @property
    def term(self) -> str | None:
        if self._is_ours() and self._age() < _TRUSTED_PART * self._duration():
            return f"{self._holder()} since {self._lease['spec'].get('acquireTime')}"
        return None

    async def run(self) -> None:
        while True:
            try:
                await self._poll()
            except ApiError as error:
                if error.status != HTTPStatus.CONFLICT:  # Another replica was quicker.
                    log.warning("Lease %s: %s", self._name, error)
            await asyncio.sleep(_POLL_SECONDS)

    async def _poll(self) -> None:
        lease = await self._api.find(self._path) or {"spec": {}, "metadata": {}}
        if lease["spec"] != self._lease["spec"]:
            # Timed on our own clock, so that skew between machines does not matter.
            self._renewed = time.monotonic()
        self._lease = lease

    def _is_ours(self) -> bool:
        """kube-scheduler calls itself by its host's name, an underscore and a random part."""
        return self._holder().rpartition("_")[0] == self._identity

    def _holder(self) -> str:
        return self._lease["spec"].get("holderIdentity") or ""

    def _duration(self) -> int:
        return self._lease["spec"].get("leaseDurationSeconds") or 0

    def _age(self) -> float:
        return time.monotonic() - self._renewed


class LeaseElection(SidecarElection):
    """Competes for a Lease of its own, and publishes there where the leader takes calls."""

    def __init__(self, api: Api, lease: str, identity: str, *, url: str, seconds: int) -> None:
        super().__init__(api, lease, f"{identity}_{uuid.uuid4()}")
        self._url, self._seconds = url, seconds

    @property
    def leader_url(self) -> str | None:
        if self._is_ours() or self._is_free():
            return None
        url: str | None = self._lease["metadata"].get("annotations", {}).get(LEADER_URL)
        return url if url != self._url else None  # It may name this replica's previous life.

    async def resign(self) -> None:
        try:
            await super()._poll()
            if self._is_ours():
                await self._write(holderIdentity=None)
        except ApiError as error:
            log.warning("giving up Lease %s: %s", self._name, error)

    async def _poll(self) -> None:
        renewed = self._renewed
        await super()._poll()
        if self._is_ours():
            self._renewed = renewed  # A write whose answer was lost may have landed long ago.
            if self._age() > self._seconds / 8:
                await self._write()
        elif self._is_free():
            await self._write(holderIdentity=self._identity, acquireTime=_now())

    def _is_ours(self) -> bool:
        return self._holder() == self._identity

    def _is_free(self) -> bool:
        return not self._holder() or self._age() > self._duration()

    async def _write(self, **changes: str | None) -> None:
        """Fails if the Lease has changed since it was read."""
        spec, metadata = self._lease["spec"], self._lease["metadata"]
        annotations = {**metadata.get("annotations", {}), LEADER_URL: self._url}
        lease = {
            "metadata": {**metadata, "name": self._name, "annotations": annotations},
            "spec": {**spec, "renewTime": _now(), "leaseDurationSeconds": self._seconds, **changes},
        }
        began = time.monotonic()
        if metadata:
            self._lease = await self._api.replace(self._path, lease)
        else:
            self._lease = await self._api.create(self._leases, lease)
        self._renewed = began


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
