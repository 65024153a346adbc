from dataclasses import replace

import pytest

from fairpack.engine.quotas.reclaim import Reclaimer
from fairpack.fairness.settings import HOUR, Mode
from tests.builders import counted_node
from tests.engine.quotas.shared import Shared, tenant

SURE = tenant("blue", guarantees={"T4": 2})


def borrowed(gpus=2, tenants=(SURE,), red=(), blue=(), **settings):
    """Red has filled two nodes, one pod a second, and blue waits."""
    cluster = Shared(counted_node("a", 4), counted_node("b", 4), tenants=tenants, **settings)
    pods = [
        cluster.submit("red", node="ab"[second // 4], started=second, **dict(red))[0]
        for second in range(8)
    ]
    cluster.submit("blue", gpus=gpus, **dict(blue))
    cluster.solve()
    return cluster, pods, Reclaimer(cluster.quotas)


def test_just_enough_of_the_youngest_borrowers_go_from_one_node():
    cluster, pods, reclaimer = borrowed(reclaim_min_age_seconds=600)
    cluster.wait(599)
    assert reclaimer.plan() is None
    cluster.wait(100)
    plan = reclaimer.plan()
    assert (plan.node, plan.victims) == ("a", [pods[3], pods[2]])


def test_a_spared_pod_is_passed_over():
    cluster, pods, reclaimer = borrowed()
    cluster.wait(HOUR)
    for pod in pods[:3]:
        reclaimer.spared.start(pod.uid)
    assert reclaimer.plan().node == "b"


def test_nothing_more_is_evicted_while_the_last_victims_stop():
    cluster, _, reclaimer = borrowed()
    cluster.wait(HOUR)
    plan = reclaimer.plan()
    cluster.quotas.hold.start(plan.claimant, plan.node)
    for pod in plan.victims:
        cluster.engine.observe_pod(replace(pod, terminating=True))
    assert reclaimer.plan() is None


def test_without_a_guarantee_only_pods_past_the_maximum_run_time_go():
    cluster, _, reclaimer = borrowed(tenants=(), reclaim_max_run_seconds=2 * HOUR)
    cluster.wait(HOUR)
    assert reclaimer.plan() is None
    cluster.wait(2 * HOUR)
    assert len(reclaimer.plan().victims) == 2


@pytest.mark.parametrize(
    "case",
    [
        {"tenants": ()},
        {"red": {"gang": "job"}},
        {"tenants": (SURE, tenant("red", mode=Mode.OBSERVE))},
        {"tenants": (SURE, tenant("red", weight=9)), "gpus": 4},
        {"blue": {"is_unanswered": True}},
        {"blue": {"is_otherwise_blocked": True}},
    ],
    ids=["no guarantee", "a gang", "only observed", "below its quota", "no scheduler", "blocked"],
)
def test_who_is_never_evicted(case):
    cluster, _, reclaimer = borrowed(**case)
    cluster.wait(100 * HOUR)
    assert reclaimer.plan() is None


def test_nothing_more_is_evicted_for_a_pod_that_left_its_room_unused():
    cluster, _, reclaimer = borrowed()
    cluster.wait(HOUR)
    plan = reclaimer.plan()
    cluster.quotas.hold.start(plan.claimant, plan.node)
    cluster.finish(*plan.victims)
    replacements = cluster.submit("red", 2)
    cluster.attempt(replacements[0])
    cluster.wait(11)
    assert [cluster.attempt(pod) for pod in replacements] == ["a", "a"]
    cluster.wait(HOUR)
    cluster.wait(HOUR)
    assert cluster.report("blue").unmet == {"no_room": 2}
    assert reclaimer.plan() is None


@pytest.mark.parametrize(
    ("guaranteed", "profile", "node"),
    [("T4", None, "T4"), ("A10", None, "A10"), ("T4", "x", "A10")],
)
def test_a_guarantee_is_returned_wherever_the_solver_puts_the_quota(guaranteed, profile, node):
    nodes = (counted_node(name, 4, name) for name in ("T4", "A10"))
    sure = tenant("red", guarantees={guaranteed: 2})
    cluster = Shared(*nodes, tenants=[sure], speed_profiles={"x": {"A10": 9, "T4": 1}})
    cluster.submit("grey", 4, node="T4", started=0)
    cluster.submit("blue", 4, node="A10", started=0, speed_profile=profile)
    cluster.submit("red", speed_profile=profile)
    cluster.solve()
    cluster.wait(HOUR)
    assert Reclaimer(cluster.quotas).plan().node == node
