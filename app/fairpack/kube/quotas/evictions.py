"""Reclaims borrowed GPUs through the Eviction API, which honours disruption budgets."""

import asyncio
import logging
from collections.abc import Callable

from fairpack.engine.quotas import Quotas
from fairpack.engine.quotas.reclaim import Eviction, Reclaimer
from fairpack.fairness.settings import Reclaim
from fairpack.kube.api import Api, ApiError, pod_path
from fairpack.kube.events import Events
from fairpack.model.pod import Pod

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 2.0


async def reclaim(api: Api, quotas: Quotas, events: Events, is_synced: Callable[[], bool]) -> None:
    """A stale view may lack the room that has come free, so it justifies no eviction."""
    reclaimer = Reclaimer(quotas)
    while True:
        await asyncio.sleep(_INTERVAL_SECONDS)
        if not is_synced() or not (plan := reclaimer.plan()):
            continue
        purpose = f"to return borrowed GPUs to tenant {plan.claimant.account.tenant.name}"
        if quotas.settings.reclaim is Reclaim.DRY_RUN:
            for pod in plan.victims:
                reclaimer.spared.start(pod.uid)
                quotas.activity.dry_run_evictions += 1
                events.note(pod, "WouldReclaim", f"would be evicted {purpose}")
        elif await _may_evict_all(api, reclaimer, plan):
            # Held first, or a victim's replacement could take the room back.
            quotas.hold.start(plan.claimant, plan.node)
            for pod in plan.victims:
                if not await _evict(api, reclaimer, pod):
                    quotas.hold.end()
                    break
                quotas.activity.evictions += 1
                events.note(pod, "Reclaimed", f"evicted {purpose}", warning=True)


async def _may_evict_all(api: Api, reclaimer: Reclaimer, plan: Eviction) -> bool:
    """Evicting only some of the victims would cost their work and make no room."""
    allowed = [await _evict(api, reclaimer, pod, rehearsal=True) for pod in plan.victims]
    return all(allowed) and bool(plan.claimant)


async def _evict(api: Api, reclaimer: Reclaimer, pod: Pod, *, rehearsal: bool = False) -> bool:
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    path = f"{pod_path(pod.namespace, pod.name)}/eviction"
    try:
        await api.call("POST", path, eviction, query={"dryRun": "All"} if rehearsal else {})
    except ApiError as error:
        log.warning("evicting %s/%s: %s", pod.namespace, pod.name, error)
        reclaimer.spared.start(pod.uid)
        return False
    return True
