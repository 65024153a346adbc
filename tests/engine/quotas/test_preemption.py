import pytest

from fairpack.fairness.settings import Mode
from fairpack.model.allocation import Grant
from fairpack.model.refusal import Reason, Refusal
from tests.builders import claim, counted_node, pod, shared_node
from tests.engine.quotas.shared import Shared, contended, is_quota, tenant


@pytest.mark.parametrize(
    ("victim", "cap", "is_permitted"),
    [("blue", None, False), ("red", None, True), ("red", 1, False)],
)
def test_over_its_quota_a_pod_may_displace_only_its_own_tenant(victim, cap, is_permitted):
    cluster = Shared(counted_node("a", 4), tenants=[tenant("red", total_cap=cap)])
    running = {name: cluster.submit(name, 2, node="a")[0] for name in ("red", "blue")}
    [urgent] = cluster.submit("red", priority=9)
    cluster.solve()
    assert cluster.quotas.permit_preemptions(urgent, {"a": [running[victim].uid]}) == (
        ["a"] if is_permitted else []
    )


def test_a_pod_gets_the_room_that_it_made_by_preemption():
    cluster = Shared(counted_node("a", 4))
    victim, *_ = cluster.run("red", 4)
    [urgent], [blue] = cluster.submit("red", priority=9), cluster.submit("blue")
    cluster.solve()
    assert cluster.quotas.permit_preemptions(blue, {"a": [victim.uid]}) == ["a"]
    assert cluster.quotas.permit_preemptions(urgent, {"a": [victim.uid]}) == ["a"]
    cluster.finish(victim)
    assert cluster.attempt(urgent) == "a"


def test_a_preemption_without_victims_earns_no_turn():
    cluster, red, _ = contended()
    assert cluster.quotas.permit_preemptions(red, {"a": []}) == ["a"]
    assert is_quota(cluster.attempt(red))


@pytest.mark.parametrize("mode", Mode)
@pytest.mark.parametrize(
    ("fields", "is_permitted"),
    [
        ({"milli": 200}, True),
        ({"milli": 500}, False),
        ({"milli": 200, "gpu_types": ["A10"]}, False),
        ({"milli": 200, "problem": Refusal(Reason.INVALID_REQUEST, "")}, False),
    ],
    ids=["fits", "card stays full", "wrong type", "invalid"],
)
def test_nobody_is_evicted_for_a_pod_that_filter_would_then_refuse(mode, fields, is_permitted):
    cluster = Shared(shared_node("a", 1), mode=mode)
    cluster.submit("red", milli=700, node="a", grants=(Grant("0", 700),))
    [victim] = cluster.submit("red", milli=100, node="a", cpu_milli=63_000)
    [urgent] = cluster.submit("red", priority=9, **fields)
    assert cluster.quotas.permit_preemptions(urgent, {"a": [victim.uid]}) == ["a"] * is_permitted


@pytest.mark.parametrize("gang", [None, "job"])
def test_a_gang_that_has_begun_may_preempt_past_its_quota(gang):
    cluster = Shared(counted_node("a", 4))
    cluster.run("red", 2, gang=gang)
    victim, _ = cluster.run("blue", 2)
    [urgent] = cluster.submit("red", priority=9, gang=gang)
    cluster.solve()
    assert cluster.quotas.permit_preemptions(urgent, {"a": [victim.uid]}) == ["a"] * bool(gang)


@pytest.mark.parametrize(
    ("namespace", "claims", "is_permitted"),
    [("red", [claim()], False), ("kueue", [claim()], True), ("red", [], True)],
)
def test_a_held_node_is_closed_only_to_gpu_pods_under_quota(namespace, claims, is_permitted):
    tenants = [tenant("kueue", mode=Mode.OFF)]
    cluster = Shared(counted_node("a"), tenants=tenants, hold_after_seconds=0)
    [victim] = cluster.run("red")
    cluster.submit("blue", gpus=8)
    cluster.solve()
    cluster.wait()
    assert cluster.quotas.report().held_node == "a"
    urgent = pod(*claims, namespace=namespace, priority=9)
    assert cluster.quotas.permit_preemptions(urgent, {"a": [victim.uid]}) == ["a"] * is_permitted
