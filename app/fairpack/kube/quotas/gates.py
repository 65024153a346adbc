"""Removes Fairpack's scheduling gate from the pods whose turn has come."""

import asyncio
import logging

from fairpack.engine import Engine
from fairpack.engine.quotas.gates import Gatekeeper
from fairpack.fairness.settings import GATE
from fairpack.kube.api import Api, ApiError, pod_path
from fairpack.model.pod import Pod

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 0.25
_PODS_PER_ROUND = 50


async def open_gates(api: Api, engine: Engine) -> None:
    """A pod whose patch fails is still gated, so it comes up again."""
    gatekeeper = Gatekeeper(engine.quotas, engine.place, engine.release)
    while True:
        await asyncio.sleep(_INTERVAL_SECONDS)
        await asyncio.gather(*(_open(api, pod) for pod in gatekeeper.take_due(_PODS_PER_ROUND)))


async def _open(api: Api, pod: Pod) -> None:
    # Gates can only be removed, so if this list is out of date the API server refuses it.
    others = [{"name": gate} for gate in pod.gates if gate != GATE]
    changes = {"metadata": {"uid": pod.uid}, "spec": {"schedulingGates": others}}
    try:
        await api.patch(pod_path(pod.namespace, pod.name), changes)
    except ApiError as error:
        log.warning("removing the gate of %s/%s: %s", pod.namespace, pod.name, error)
