from fairpack.placement.fragmentation import typical_pods
from fairpack.placement.mix import RECENT_PODS, Mix
from tests.builders import claim, kind, request

KINDS = [kind()]
OLD, NEW = request(claim(milli=300), memory_mib=0), request(claim(8), memory_mib=0)


def observe(mix, asked, pods, *, leave):
    for number in range(pods):
        mix.observe(uid := f"{hash(asked)}-{number}", asked)
        if leave:
            mix.forget(uid)


def test_an_empty_cluster_expects_the_usual_sizes():
    claims = {each.claims[0] for each in Mix().workload(KINDS)}
    assert {claim(1), claim(8), claim(milli=500)} <= claims


def test_a_new_workload_replaces_one_that_has_left():
    mix = Mix()
    observe(mix, OLD, 500, leave=True)
    assert set(mix.workload(KINDS)) == {OLD}
    observe(mix, NEW, RECENT_PODS, leave=True)
    assert set(mix.workload(KINDS)) == {NEW}


def test_pods_that_still_run_stay_in_the_mix():
    mix = Mix()
    observe(mix, OLD, RECENT_PODS, leave=False)
    observe(mix, NEW, RECENT_PODS, leave=True)
    assert typical_pods(mix.workload(KINDS)) == {OLD: 0.5, NEW: 0.5}


def test_a_pod_that_is_seen_again_counts_once():
    mix = Mix()
    observe(mix, OLD, 200, leave=False)
    observe(mix, NEW, 200, leave=False)
    observe(mix, NEW, 200, leave=False)
    assert typical_pods(mix.workload(KINDS)) == {OLD: 0.5, NEW: 0.5}


def test_more_of_the_same_keeps_the_workload_and_so_the_cached_scores():
    mix = Mix()
    observe(mix, OLD, 200, leave=False)
    before = mix.workload(KINDS)
    observe(mix, OLD, 900, leave=False)
    assert mix.workload(KINDS) is before


def test_a_known_mix_learns_nothing():
    mix = Mix([OLD])
    observe(mix, NEW, 200, leave=False)
    assert mix.workload(KINDS) == {OLD: 1}
