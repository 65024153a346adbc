"""The optional penalty on quota that lies on a fragmented GPU type.

After the Gavel and FGD integration in Turquoise-T/cs244c-GPU_fragment, commit 1c31787.
"""

from collections.abc import Mapping

SMOOTHING = 0.3
"""The weight of the newest sample in the moving average."""


class FragmentationPenalty:
    def __init__(self, weight: float) -> None:
        self._weight = weight
        self._average: dict[str, float] = {}

    def update(
        self, capacity: Mapping[str, float], fragmented: Mapping[str, float], free: float
    ) -> dict[str, float]:
        """The penalty for one GPU of each type. It is higher while there is room to choose."""
        for name, gpus in fragmented.items():
            before = self._average.get(name, gpus)
            self._average[name] = before + SMOOTHING * (gpus - before)
        if not (total := sum(capacity.values())):
            return {}
        utilisation, stranded = 1 - free / total, sum(fragmented.values()) / total
        by_load = 2.0 if utilisation <= 0.7 else 1.0 if utilisation <= 0.9 else 0.5
        by_damage = 0.5 if stranded < 0.05 else 1.0 if stranded <= 0.15 else 2.0
        weight = self._weight * by_load * by_damage
        return {
            name: weight * self._average[name] / gpus for name, gpus in capacity.items() if gpus
        }
