"""A real kubelet and containerd. Only for use inside namespaces that were prepared as below."""

import hashlib
import io
import json
import platform
import shutil
import subprocess
import tarfile
from pathlib import Path

from fairpack.sandbox.programs import find

NODE = "real"
IMAGE = "localhost/busybox:test"
CNI_DIR = Path("/usr/lib/cni")
MARKER = Path("/run/private-namespaces")

# kubelet insists on these machine-wide settings, so it is shown private files that hold them.
PREPARE_NAMESPACES = f"""
mount -n --make-rprivate /
ip link set lo up
for folder in /run /var/lib /var/log; do mount -n -t tmpfs -o mode=755 tmpfs $folder; done
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \\
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp /run/sysctl.XXXXXX)
  echo ${{setting#*=}} > $file
  mount -n --bind $file /proc/sys/${{setting%=*}}
done
touch {MARKER}
"$@"
"""

CONTAINERD_CONFIG = f"""
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{IMAGE}"
restrict_oom_score_adj = true
disable_apparmor = true
containerd.snapshotter = "native"
cni.bin_dir = "{CNI_DIR}"
cni.conf_dir = "/run/cni-conf"
"""

KUBELET_CONFIG = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "address": "127.0.0.1",
    "cgroupDriver": "cgroupfs",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "evictionHard": {"memory.available": "1Mi"},
    "failCgroupV1": False,
    "failSwapOn": False,
    "makeIPTablesUtilChains": False,
    "nodeStatusUpdateFrequency": "1s",
    "oomScoreAdj": 0,
    "resolvConf": "",
    "volumePluginDir": "/run/volume-plugins",
}


def start_containerd(plane):
    assert MARKER.exists(), "this would change the machine; run test_real_kubelet.py instead"
    network = {"cniVersion": "0.4.0", "name": "none", "plugins": [{"type": "loopback"}]}
    write("/run/cni-conf/loopback.conflist", json.dumps(network))
    config = write("/run/containerd.toml", CONTAINERD_CONFIG)
    containerd = plane.processes.start("containerd", ["containerd", f"--config={config}"])
    containerd.wait_until(Path("/run/containerd/containerd.sock").exists)
    load = ["ctr", "--namespace=k8s.io", "images", "import", "--snapshotter=native", "-"]
    subprocess.run(load, input=busybox_image(), check=True)


def start_kubelet(plane):
    config = write("/run/kubelet.json", json.dumps(KUBELET_CONFIG))
    flags = f"--config={config}", f"--kubeconfig={plane.kubeconfig}", f"--hostname-override={NODE}"
    return plane.processes.start("kubelet", [find("kubelet"), *flags])


def container_output(pod):
    """The lines that the pod's containers have printed."""
    logs = Path("/var/log/pods").glob(f"*_{pod['metadata']['uid']}/*/0.log")
    return [line.split(" ", 3)[-1] for log in logs for line in log.read_text().splitlines()]


def busybox_image():
    layer = archive({"busybox": Path(shutil.which("busybox")).read_bytes()})
    config = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "config": {"Cmd": ["/busybox", "sleep", "3600"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    return archive(
        {
            "layer.tar": layer,
            "config.json": json.dumps(config).encode(),
            "manifest.json": json.dumps(manifest).encode(),
        }
    )


def archive(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            tar.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def write(path, text):
    """All at once, as kubelet updates a ConfigMap."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}")
    draft.write_text(text)
    return draft.replace(path)
