"""`fairpack fake-gpus`: a device plugin for nodes that have no GPUs."""

import importlib.util
import logging
import signal
from pathlib import Path
from typing import Annotated

import typer

from fairpack.model.errors import FairpackError


def fake_gpus(
    file: Annotated[
        Path, typer.Argument(help="The GPUs to offer, in YAML. Changes apply at once.")
    ],
    node: Annotated[str, typer.Option(envvar="FAIRPACK_NODE", help="This node's name.")],
    kubeconfig: Annotated[
        Path | None, typer.Option(help="Default: $KUBECONFIG, the service account, ~/.kube/config.")
    ] = None,
    socket_dir: Annotated[Path, typer.Option(help="The folder that holds kubelet.sock.")] = Path(
        "/var/lib/kubelet/device-plugins"
    ),
) -> None:
    """Offer fake GPUs to this node's kubelet, and label the node as the real plugins do."""
    if importlib.util.find_spec("grpc") is None:
        raise FairpackError("fake-gpus needs grpcio: install Fairpack with its fake-gpus extra")
    from fairpack.sandbox.api import Api
    from fairpack.sandbox.device_plugin import DevicePlugin

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # A container's first process ignores a signal that it has no handler for.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    DevicePlugin(Api(kubeconfig), node, file, socket_dir).run()
