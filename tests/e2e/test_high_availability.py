"""Two replicas, of which one decides."""

import json
import subprocess
import sys
import time
import uuid
from datetime import UTC, datetime

import pytest

from fairpack.web import scheduler_config
from tests.e2e.cluster import bound_share
from tests.manifests import share_node, share_pod

LEASES = "coordination.k8s.io/v1:leases"
N = ["n"]
ON_HOST = (
    *("unshare", "--uts", "--map-root-user", sys.executable, "-c"),
    "import os, socket, sys; socket.sethostname(sys.argv[1]); os.execv(sys.argv[2], sys.argv[2:])",
)


@pytest.fixture
def lease():
    return f"default/lease-{uuid.uuid4()}"


@pytest.fixture
def hand_lease_to(api, lease):
    """Write the Lease as the kube-scheduler of some host would."""
    name = lease.split("/")[1]
    api.create(
        {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}}
    )

    def hand_over(host, seconds=3600):
        now = datetime.now(UTC).isoformat(timespec="microseconds")
        spec = {"holderIdentity": f"{host}_1", "acquireTime": now, "renewTime": now}
        api.patch(LEASES, name, {"spec": {**spec, "leaseDurationSeconds": seconds}})

    return hand_over


def sidecar(cluster, lease, host, **settings):
    return cluster.serve(
        election="sidecar", lease=lease, identity=host, wait=["standby"], **settings
    )


def candidate(cluster, lease, wait, **settings):
    return cluster.serve(
        election="lease", lease=lease, advertise_host="127.0.0.1", wait=[wait], **settings
    )


def test_a_standby_counts_a_pod_that_it_first_saw_unbound(cluster, lease, hand_lease_to):
    _, p, q = cluster.create(share_node("n", gpus=1), share_pod("p", 600), share_pod("q", 600))
    a, b = sidecar(cluster, lease, "host-a"), sidecar(cluster, lease, "host")
    hand_lease_to("host-a")
    a.wait_until("deciding")
    assert a.offer(p, N) == N
    assert a.bind(p, "n") is None
    assert b.state() == "standby"

    hand_lease_to("host")
    b.wait_until("deciding")
    assert b.offer(q, N) == []
    assert "not the leader" in a.filter(q, N)["Error"]


def test_a_new_leader_lists_again_in_every_term(cluster, relay, lease, hand_lease_to, eventually):
    _, q = cluster.create(share_node("n", gpus=1), share_pod("q", 600))
    b = sidecar(cluster, lease, "b", kubeconfig=relay.kubeconfig)
    relay.lists.clear()
    relay.stalled.add("pods")

    hand_lease_to("b")
    eventually(lambda: relay.lists.count("pods") == 1)
    # The list that is now held up knows nothing of what the other replica does in its term.
    hand_lease_to("a")
    cluster.create(bound_share("p", "n"))
    hand_lease_to("b")
    eventually(lambda: relay.lists.count("pods") == 2)
    assert b.state() == "not synced"

    relay.stalled.clear()
    assert eventually(lambda: b.filter(q, N).get("FailedAndUnresolvableNodes")).keys() == {"n"}


def test_a_sidecar_stops_deciding_when_its_scheduler_stops_renewing(cluster, lease, hand_lease_to):
    replica = sidecar(cluster, lease, "a")
    hand_lease_to("a")
    replica.wait_until("deciding")

    cluster.api.patch(LEASES, lease.split("/")[1], {"spec": {"leaseDurationSeconds": 1}})
    replica.wait_until("standby")


def test_a_standby_passes_calls_on_and_takes_over_in_a_rolling_update(
    cluster, lease, authority, eventually
):
    cluster.create(share_node("n", gpus=2))
    settings = {"tls_dir": authority.issue("server"), "lease_seconds": 3600}
    old = candidate(cluster, lease, "deciding", **settings)
    new = candidate(cluster, lease, "standby", **settings)
    assert new.http.get(f"{new.metrics_url}/readyz").status_code == 200
    client = authority.issue("client")
    cluster.start_scheduler(scheduler_config.own_profile(new.url, tls_dir=client))

    cluster.create(share_pod("before", 600))
    eventually(lambda: cluster.node_of("before"))
    assert new.state() == "standby"

    old.process.popen.terminate()
    cluster.create(share_pod("after", 600))
    eventually(lambda: cluster.node_of("after"))
    new.wait_until("deciding")


def burst_with_failover(cluster, eventually, *doomed):
    """Kill these processes in a burst that fills the cluster exactly. Prints the pause."""
    cluster.api.create_all(share_node(f"n{i}", gpus=8) for i in range(10))
    pods = [share_pod(f"p{i}", 500, cpu="10m") for i in range(160)]
    cluster.api.create_all(pods[:80])
    eventually(cluster.placements)
    for process in doomed:
        process.stop()
    killed = time.monotonic()
    cluster.api.create_all(pods[80:])

    eventually(lambda: cluster.placements().keys() & {f"p{i}" for i in range(80, 160)})
    print(f"binds resumed {time.monotonic() - killed:.1f} s after the leader was killed")
    eventually(lambda: len(cluster.placements()) == len(pods))


def test_killing_the_elected_leader_in_a_burst_loses_no_pod(cluster, lease, eventually):
    leader = candidate(cluster, lease, "deciding", lease_seconds=6)
    standby = candidate(cluster, lease, "standby", lease_seconds=6)
    cluster.start_scheduler(scheduler_config.own_profile(standby.url))

    burst_with_failover(cluster, eventually, leader.process)


def test_killing_the_leading_scheduler_pod_in_a_burst_loses_no_pod(
    cluster, lease, eventually, program, tmp_path
):
    try:
        subprocess.run([*ON_HOST, "a", sys.executable, "-V"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("unshare cannot give each kube-scheduler a host name of its own here")

    def start_pod(host):
        replica = sidecar(cluster, lease, host)
        kubeconfig = cluster.control_plane.kubeconfig
        config = scheduler_config.own_profile(replica.url, kubeconfig=kubeconfig, lease=lease)
        config["leaderElection"] |= {
            "leaseDuration": "6s",
            "renewDeadline": "4s",
            "retryPeriod": "1s",
        }
        (file := tmp_path / host).write_text(json.dumps(config))
        command = [*ON_HOST, host, program("kube-scheduler"), f"--config={file}", "--secure-port=0"]
        return replica, cluster.enter_context(cluster.control_plane.processes.start(host, command))

    leader, its_scheduler = start_pod("a")
    leader.wait_until("deciding")
    standby, _ = start_pod("b")

    burst_with_failover(cluster, eventually, leader.process, its_scheduler)
    assert standby.state() == "deciding"
