"""Fairpack and its kube-scheduler, run against a control plane with the commands that users run."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import yaml

from fairpack.sandbox.control_plane import ControlPlane
from fairpack.sandbox.processes import Process, answers, free_port

_FAIRPACK = (sys.executable, "-m", "fairpack")


@dataclass(frozen=True)
class Extender:
    metrics_url: str
    """The base of `/metrics` and the probes."""
    service: Process
    scheduler: Process

    def check(self) -> None:
        """Raise if either program has ended."""
        self.service.check()
        self.scheduler.check()


@contextlib.contextmanager
def running(plane: ControlPlane, settings: Mapping[str, str] = {}) -> Iterator[Extender]:
    """Schedule the pods that name `fairpack`. `settings` are variables for `fairpack serve`."""
    port, metrics_port = free_port(), free_port()
    metrics_url = f"http://127.0.0.1:{metrics_port}"
    flags = f"--kubeconfig={plane.kubeconfig}", f"--port={port}", f"--metrics-port={metrics_port}"
    with plane.processes.start("fairpack", [*_FAIRPACK, "serve", *flags], settings) as service:
        command = [*_FAIRPACK, "scheduler-config", f"--url=http://127.0.0.1:{port}"]
        config = yaml.safe_load(subprocess.check_output(command))
        service.wait_until(lambda: answers(f"{metrics_url}/readyz"))
        with plane.start_scheduler(config) as scheduler:
            yield Extender(metrics_url, service, scheduler)
