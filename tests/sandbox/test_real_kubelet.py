"""Runs `under_kubelet.py` in namespaces of its own, so that the machine stays as it was."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sandbox.kubelet import CNI_DIR, PREPARE_NAMESPACES

UNSHARE = shlex.split("unshare --net --mount --pid --uts --ipc --fork --kill-child --mount-proc")
DEBIAN_PACKAGES = "containerd runc busybox-static iproute2 containernetworking-plugins"


@pytest.fixture
def container_host(program):
    if sys.platform != "linux" or os.geteuid() != 0:
        pytest.skip("a real kubelet needs root on Linux")
    tools = ("containerd", "ctr", "runc", "busybox", "ip", "unshare", CNI_DIR / "loopback")
    if missing := [str(tool) for tool in tools if not shutil.which(tool)]:
        pytest.skip(f"{', '.join(missing)} not found; on Debian, install {DEBIAN_PACKAGES}")
    if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode != 0:
        pytest.skip("this machine does not allow new namespaces")
    if not (os.access("/dev/kmsg", os.R_OK) and os.access("/sys/fs/cgroup", os.W_OK)):
        pytest.skip("kubelet needs /dev/kmsg and writable cgroups")
    if container_cgroups():
        pytest.skip("another containerd has made k8s.io cgroups on this machine")
    # Installed now, because the namespaces have no network.
    for name in ("etcd", "kube-apiserver", "kube-scheduler", "kubelet"):
        program(name)
    yield
    for root in container_cgroups():
        for folder, _, _ in os.walk(root, topdown=False):
            with contextlib.suppress(OSError):
                Path(folder).rmdir()


def container_cgroups():
    root = Path("/sys/fs/cgroup")
    return [*root.glob("k8s.io"), *root.glob("*/k8s.io")]


@pytest.mark.usefixtures("container_host")
def test_containers_under_a_real_kubelet_see_the_cards_that_fairpack_chose():
    scenario = Path(__file__).with_name("under_kubelet.py")
    inner = [sys.executable, "-m", "pytest", "-x", "-p", "no:cacheprovider", scenario]
    result = subprocess.run(
        [*UNSHARE, "sh", "-ec", PREPARE_NAMESPACES, "sh", *inner],
        env={**os.environ, "FAIRPACK_NO_SKIP": "1", "TMPDIR": "/run"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stdout
