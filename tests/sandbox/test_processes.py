import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from fairpack.sandbox.control_plane import ControlPlane
from fairpack.sandbox.processes import ProcessError, ProcessGroup
from tests.sandbox.leftovers import processes_naming

PARENT = """
import signal, sys, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
from fairpack.sandbox.processes import ProcessGroup
group = ProcessGroup()
group.start("child", [sys.executable, "-c", "import time; time.sleep(600)", group.directory])
print(group.directory, flush=True)
time.sleep(600)
"""


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_parent_however_it_ends(eventually, how):
    with subprocess.Popen(
        [sys.executable, "-c", PARENT], stdout=subprocess.PIPE, text=True
    ) as parent:
        directory = Path(parent.stdout.readline().strip())
        assert len(processes_naming(directory)) == 2, "the guard and the child"
        parent.send_signal(how)
    eventually(lambda: not processes_naming(directory) and not directory.exists())


def test_a_stalled_start_shows_the_end_of_the_log(eventually):
    group = ProcessGroup()
    child = group.start("slow", ["sh", "-c", "echo still loading; sleep 600"])
    eventually(child.log.read_text)
    with pytest.raises(ProcessError, match=r"(?s)slow was not ready.*still loading"):
        child.wait_until(lambda: False, seconds=0)
    group.close()


def test_a_control_plane_that_fails_to_start_leaves_nothing(program, tmp_path, monkeypatch):
    programs, scratch = tmp_path / "bin", tmp_path / "scratch"
    for folder in (programs, scratch):
        folder.mkdir()
    (programs / "etcd").symlink_to(program("etcd"))
    (programs / "kube-apiserver").write_text("#!/bin/sh\necho unknown flag; exit 3")
    (programs / "kube-apiserver").chmod(0o755)
    monkeypatch.setenv("PATH", str(programs), prepend=":")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with pytest.raises(ProcessError, match=r"(?s)status 3.*unknown flag"), ControlPlane():
        pass
    assert processes_naming(scratch) == []
    assert list(scratch.iterdir()) == []
