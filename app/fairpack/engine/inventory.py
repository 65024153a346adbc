"""The nodes, and the one map from pod UID to allocation that all usage is derived from."""

from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from fairpack.model.allocation import Allocation
from fairpack.model.node import Node
from fairpack.model.request import Request
from fairpack.placement import usage
from fairpack.placement.cards import CardChooser
from fairpack.placement.fleet import Fleet
from fairpack.placement.room import NO_ROOM

View = TypeVar("View")


class Inventory:
    """Nodes and pods may come in any order: an allocation waits for its node, and outlives it."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.allocations: dict[str, Allocation] = {}
        """Of bound pods and of reservations alike."""
        self.listeners: list[Callable[[str], None]] = []
        """Each is told the UID of a pod whose allocation, or whose node, has changed."""
        self._uids: dict[str, set[str]] = defaultdict(set)
        self._fleet = Fleet()
        self._stale: set[str] = set()
        self._chooser = CardChooser()
        self._views: dict[object, Any] = {}

    @property
    def fleet(self) -> Fleet:
        """The arrays, brought up to date."""
        while self._stale:
            name = self._stale.pop()
            if name in self.nodes:
                self._fleet.set_usage(name, list(self.allocations_on(name).values()))
        return self._fleet

    def view(self, build: Callable[[Fleet], View]) -> View:
        """What `build` makes of the nodes, pods aside. It is kept until a node changes."""
        if build not in self._views:
            self._views[build] = build(self.fleet)
        view: View = self._views[build]
        return view

    def allocations_on(self, node: str) -> dict[str, Allocation]:
        """By UID, in an order that does not depend on the order of events."""
        return {uid: self.allocations[uid] for uid in sorted(self._uids.get(node, ()))}

    def is_sound(self, uid: str) -> bool:
        """Whether a pod's grants still fit, on open devices, beside the others on its node."""
        others = self.allocations_on(self.allocations[uid].node)
        allocation = others.pop(uid)
        node = self.nodes.get(allocation.node)
        return node is not None and usage.has_room(node, others.values(), allocation)

    def fits_without(self, request: Request, name: str, gone: Collection[str]) -> bool:
        """Whether the node would have room for a GPU request once these pods had left it."""
        if (node := self.nodes.get(name)) is None or node.shadow:
            return False
        staying = [held for uid, held in self.allocations_on(name).items() if uid not in gone]
        requests = [request, *(held.request for held in staying)]
        rooms = usage.rooms_left(node, staying)
        rooms |= {device.id: NO_ROOM for device in node.devices if device.shadow}
        return (
            sum(each.cpu_milli for each in requests) <= node.cpu_milli
            and sum(each.memory_mib for each in requests) <= node.memory_mib
            and bool(self._chooser.choose(node, rooms, request))
        )

    def set_node(self, node: Node) -> None:
        if self.nodes.get(node.name) != node:
            self.nodes[node.name] = node
            self._fleet.set_node(node)
            self._node_changed(node.name)

    def remove_node(self, name: str) -> None:
        if self.nodes.pop(name, None):
            self._fleet.remove_node(name)
            self._node_changed(name)

    def hold(self, uid: str, allocation: Allocation | None) -> None:
        """Replaces whatever the pod held. None frees it."""
        old = self.allocations.get(uid)
        if old == allocation:
            return
        if old:
            del self.allocations[uid]
            self._uids[old.node].remove(uid)
            if not self._uids[old.node]:
                del self._uids[old.node]
            self._stale.add(old.node)
        if allocation:
            self.allocations[uid] = allocation
            self._uids[allocation.node].add(uid)
            self._stale.add(allocation.node)
        self._announce(uid)

    def _node_changed(self, name: str) -> None:
        self._stale.add(name)
        self._views.clear()
        for uid in self._uids.get(name, ()):
            self._announce(uid)

    def _announce(self, uid: str) -> None:
        for listener in self.listeners:
            listener(uid)
