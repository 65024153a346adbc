"""The order in which pending pods were first seen, which is mostly kube-scheduler's order too."""


class Lineup:
    def __init__(self) -> None:
        self._behind: dict[str, str | None] = {}
        self._last = ""

    def add(self, uid: str) -> None:
        if self._last in self._behind:
            self._behind[self._last] = uid
        self._behind[uid], self._last = None, uid

    def discard(self, uid: str) -> str | None:
        """Returns the pod that came next."""
        return self._behind.pop(uid, None)
