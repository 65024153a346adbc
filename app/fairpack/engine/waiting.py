"""Pods refused for lack of room. kube-scheduler would let them sleep for five minutes."""

import functools
from collections.abc import Callable

from fairpack.model.pod import Pod
from fairpack.model.request import Request
from fairpack.placement.arrays import Bools
from fairpack.placement.fleet import Fleet


class WaitingRoom:
    def __init__(self) -> None:
        self._refused: dict[str, tuple[Pod, int]] = {}
        """With the fleet's version at the time."""
        self._settled_at = -1

    def __contains__(self, uid: str) -> bool:
        return uid in self._refused

    def add(self, pod: Pod, version: int) -> None:
        self._refused[pod.uid] = pod, version
        if version < self._settled_at:
            self._settled_at = -1

    def discard(self, uid: str) -> None:
        self._refused.pop(uid, None)

    def take_due(self, fleet: Fleet, fits: Callable[[Request], Bools], limit: int) -> list[Pod]:
        """Those that fit on a node that has gained room since they were refused, foremost first."""
        last_gain = int(fleet.gained_at.max(initial=0))
        if last_gain == self._settled_at:
            return []

        @functools.cache
        def last_useful_gain(request: Request) -> int:
            return int(fleet.gained_at[fits(request)].max(initial=0))

        due = [
            pod
            for pod, refused_at in self._refused.values()
            if refused_at < last_gain and refused_at < last_useful_gain(pod.request)
        ]
        if len(due) <= limit:
            self._settled_at = last_gain
        due = sorted(due, key=lambda pod: (-pod.priority, pod.created))[:limit]
        for pod in due:
            del self._refused[pod.uid]
        return due
