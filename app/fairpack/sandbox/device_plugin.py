"""A device plugin that offers fake GPUs to a real kubelet, and labels its node."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NoReturn

import grpc

from fairpack.model.errors import FairpackError, InputError
from fairpack.sandbox import gpu_spec, hami
from fairpack.sandbox.api import Api
from fairpack.sandbox.gpu_spec import GpuSpec
from fairpack.sandbox.plugin_messages import MESSAGES, VERSION
from fairpack.sandbox.publication import Unit, device_of, publish

_POLL_SECONDS = 0.5
_REGISTER_SECONDS = 10

log = logging.getLogger(__name__)


def load_spec(path: Path) -> GpuSpec:
    spec = gpu_spec.load(path)
    if spec.stack == "alibaba":
        raise InputError(f"{path}: stack: alibaba has no device plugin; use hami for shares")
    return spec


class DevicePlugin:
    def __init__(self, api: Api, node: str, spec_file: Path, socket_dir: Path) -> None:
        self._api, self._node, self._spec_file = api, node, spec_file
        self._socket_dir = socket_dir.absolute()
        self._spec = load_spec(spec_file)
        self._published = publish(self._spec, node)
        self._labelled: GpuSpec | None = None
        self._endpoints: dict[str, _Endpoint] = {}
        self._allocating = threading.Lock()
        if not socket_dir.is_dir():
            raise InputError(f"{socket_dir} is not a folder; it should hold kubelet.sock")
        if not node:
            raise InputError("the node's name is empty")
        api.get("nodes", node)  # Applying labels to a mistyped name would create a node.

    def run(self) -> NoReturn:
        """Follow the file and kubelet for ever. A step that fails is logged once, and retried."""
        complaints: dict[object, str] = {}
        try:
            while True:
                # A pod may be sent as soon as kubelet counts a device, so the labels come first.
                for step in (self._reload, self._label_node, self._serve):
                    try:
                        step()
                        complaints.pop(step, None)
                    except (FairpackError, OSError) as error:
                        if complaints.get(step) != str(error):
                            log.warning("%s", error)
                        complaints[step] = str(error)
                time.sleep(_POLL_SECONDS)
        finally:
            for endpoint in self._endpoints.values():
                endpoint.stop()

    def units(self, resource: str) -> list[Unit]:
        return self._published.units.get(resource, [])

    def allocate(self, unit_ids: Sequence[str]) -> dict[str, str]:
        """Return a container's environment."""
        if self._spec.stack == "nvidia":
            return {"NVIDIA_VISIBLE_DEVICES": ",".join(dict.fromkeys(map(device_of, unit_ids)))}
        with self._allocating:
            return hami.allocate(self._api, self._node, self._spec, len(unit_ids))

    def _reload(self) -> None:
        if (spec := load_spec(self._spec_file)) != self._spec:
            self._spec, self._published = spec, publish(spec, self._node)
            log.info("%s has changed", self._spec_file)

    def _label_node(self) -> None:
        if self._labelled == self._spec:
            return
        published = self._published
        metadata = {"labels": published.labels, "annotations": published.annotations}
        node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": self._node, **metadata}}
        self._api.apply("nodes", node, manager="fairpack-fake-gpus")
        self._labelled = self._spec

    def _serve(self) -> None:
        for resource, endpoint in list(self._endpoints.items()):
            # A kubelet that starts deletes every socket, as the sign to register again.
            if resource not in self._published.units or not endpoint.socket.exists():
                self._endpoints.pop(resource).stop()
        for resource in self._published.units.keys() - self._endpoints.keys():
            self._endpoints[resource] = _Endpoint(self, resource, self._socket_dir)
            log.info("registered %d of %s", len(self.units(resource)), resource)


class _Endpoint:
    """The gRPC server for one resource name, registered with kubelet."""

    def __init__(self, plugin: DevicePlugin, resource: str, socket_dir: Path) -> None:
        self._plugin, self._resource = plugin, resource
        self.socket = socket_dir / f"fairpack-{resource.partition('/')[2]}.sock"
        self._server = grpc.server(ThreadPoolExecutor(4), [self._handler()])
        try:
            self._server.add_insecure_port(f"unix:{self.socket}")
        except RuntimeError as error:
            raise FairpackError(f"cannot listen on {self.socket}") from error
        self._server.start()
        try:
            self._register(socket_dir / "kubelet.sock")
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        self._server.stop(grace=None).wait()

    def _register(self, kubelet: Path) -> None:
        request = MESSAGES["RegisterRequest"](
            version=VERSION, endpoint=self.socket.name, resource_name=self._resource
        )
        with grpc.insecure_channel(f"unix:{kubelet}") as channel:
            register: Any = channel.unary_unary(f"/{VERSION}.Registration/Register")
            try:
                register(_serialize(request), timeout=_REGISTER_SECONDS)
            except grpc.RpcError as error:
                raise FairpackError(f"waiting for kubelet: {error.details()}") from error

    def _handler(self) -> grpc.GenericRpcHandler:
        methods: dict[str, Any] = {
            # No bytes are a message with every option off.
            "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
            "ListAndWatch": grpc.unary_stream_rpc_method_handler(self._list_and_watch),
            "Allocate": grpc.unary_unary_rpc_method_handler(self._allocate),
        }
        return grpc.method_handlers_generic_handler(f"{VERSION}.DevicePlugin", methods)

    def _list_and_watch(self, _: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        sent = None
        while context.is_active():
            if (units := self._plugin.units(self._resource)) != sent:
                sent = units
                devices = [
                    {"id": unit.id, "health": "Healthy" if unit.healthy else "Unhealthy"}
                    for unit in units
                ]
                yield _serialize(MESSAGES["ListAndWatchResponse"](devices=devices))
            time.sleep(_POLL_SECONDS)

    def _allocate(self, request: bytes, context: grpc.ServicerContext) -> bytes:
        response = MESSAGES["AllocateResponse"]()
        try:
            for container in MESSAGES["AllocateRequest"].FromString(request).containers:
                environment = self._plugin.allocate(container.device_ids)
                log.info("allocated %s", environment["NVIDIA_VISIBLE_DEVICES"])
                variables = [{"name": name, "value": value} for name, value in environment.items()]
                response.containers.add(environment=variables)
        except FairpackError as error:
            log.warning("rejected a container: %s", error)
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))
        return _serialize(response)


def _serialize(message: Any) -> bytes:
    return bytes(message.SerializeToString())
