import asyncio

from fairpack.engine import Engine
from fairpack.fairness import solver
from fairpack.fairness.settings import QuotaSettings
from fairpack.fairness.tenants import Tenant
from fairpack.kube.events import Events
from fairpack.kube.quotas import evictions
from fairpack.kube.waiting import until
from fairpack.stacks import Reader
from tests.manifests import gpu_pod, nvidia_node


def test_nothing_is_reclaimed_from_a_stale_view(monkeypatch):
    monkeypatch.setattr(evictions, "_INTERVAL_SECONDS", 0)
    engine, reader = Engine(quotas=QuotaSettings(reclaim="dry-run")), Reader()
    quotas = engine.quotas
    quotas.set_tenants([Tenant(name="blue", namespaces=("blue",), guarantees={"T4": 1})])
    engine.set_node(reader.node(nvidia_node("n", 1)))
    no_room = {
        "type": "PodScheduled",
        "status": "False",
        "message": "1 Insufficient nvidia.com/gpu",
    }
    waiting = gpu_pod() | {"status": {"conditions": [no_room | {"reason": "Unschedulable"}]}}
    for name, pod in {"red": gpu_pod(nodeName="n"), "blue": waiting}.items():
        created = "2020-01-01T00:00:00Z"
        pod["metadata"] |= {"uid": name, "namespace": name, "creationTimestamp": created}
        engine.observe_pod(reader.pod(pod))
    quotas.solve_with(solver.solve)

    async def scenario():
        synced = asyncio.Event()
        duty = asyncio.create_task(evictions.reclaim(None, quotas, Events(None, ""), synced.is_set))
        assert not await until(lambda: quotas.activity.dry_run_evictions, 0.1)
        synced.set()
        assert await until(lambda: quotas.activity.dry_run_evictions == 1, 60)
        duty.cancel()

    asyncio.run(scenario())
