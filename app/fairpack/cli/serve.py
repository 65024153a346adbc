"""`fairpack serve`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from fairpack.cli.cluster import Kubeconfig


def serve(
    config: Annotated[Path | None, Option(help="A YAML file of settings.")] = None,
    kubeconfig: Kubeconfig = None,
    port: Annotated[int | None, Option(help="For kube-scheduler's calls. Default: 8888.")] = None,
    metrics_port: Annotated[
        int | None, Option(help="For probes and metrics. Default: 9090.")
    ] = None,
    policy: Annotated[str | None, Option(help="How pods are placed.")] = None,
    mode: Annotated[str | None, Option(help="exact (the default) or advisory.")] = None,
) -> None:
    """Run the scheduler extender."""
    # Imported late, so that other commands start quickly.
    import uvloop

    from fairpack.web import logs, server, settings

    logs.hold()
    flags = {
        "kubeconfig": kubeconfig,
        "port": port,
        "metrics_port": metrics_port,
        "policy": policy,
        "mode": mode,
    }
    loaded = settings.load(config, os.environ, flags)
    logs.configure(loaded.log_format, loaded.log_level)
    uvloop.run(server.serve(loaded))
