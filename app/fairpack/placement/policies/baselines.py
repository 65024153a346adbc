"""The five baselines of the FGD paper, with its scales and its integer scores from 0 to 100."""

import numpy as np

from fairpack.model.node import WHOLE
from fairpack.model.request import Request
from fairpack.placement.arrays import Floats, Ints
from fairpack.placement.fleet import resident_bit
from fairpack.placement.moves import Moves
from fairpack.placement.policy import Policy

CPU_SCALE_MILLI = 128_000
GPU_SCALE_MILLI = 8_000


class Baseline(Policy):
    """Gives a share the tightest card of the node."""

    tries_every_card = False

    def free_milli(self, states: Ints) -> Floats:
        free: Floats = self.fleet.states.free_milli[states].sum(axis=1)
        return free

    def random_rows(self, costs: Floats) -> Floats:
        """Less than 1 by node, to break ties between whole-number costs at random."""
        return self.random.random((len(costs), 1))


class Random(Policy):
    """Any node that fits, and any card."""

    def costs(self, request: Request, moves: Moves) -> tuple[Floats, ...]:
        return (np.zeros(len(moves.rows)),)

    def adjust(self, request: Request, costs: Floats) -> Floats:
        by_node = self.random.permutation(len(costs))[:, None]
        return costs + by_node + self.random.random(costs.shape[1])


class BestFit(Baseline):
    """The least mean of free CPU and free GPU after placing."""

    def costs(self, request: Request, moves: Moves) -> tuple[Floats, ...]:
        cpu = (self.fleet.cpu_milli[moves.rows] - request.cpu_milli) / CPU_SCALE_MILLI
        gpu = self.free_milli(moves.after) / GPU_SCALE_MILLI
        return (-np.floor(100 * (1 - (cpu + gpu) / 2)),)


class DotProduct(Baseline):
    """The least dot product of the node's free CPU and GPU with the pod's."""

    def costs(self, request: Request, moves: Moves) -> tuple[Floats, ...]:
        free_milli = self.free_milli(moves.before)
        cpu = self.fleet.cpu_milli[moves.rows] * request.cpu_milli / CPU_SCALE_MILLI**2
        gpu = free_milli * (free_milli - self.free_milli(moves.after)) / GPU_SCALE_MILLI**2
        return (-np.floor(100 * (1 - (cpu + gpu) / 2)),)


class GpuPacking(Baseline):
    """A partly used card, tightest first; then empty cards of a used node; then an unused node."""

    def costs(self, request: Request, moves: Moves) -> tuple[Floats, ...]:
        if not request.claims:
            return (np.zeros(len(moves.rows)),)
        free_milli = self.fleet.states.free_milli[moves.before]
        is_empty = moves.before == self.fleet.empty_state[moves.rows]
        is_taken = moves.before != moves.after
        opened = (is_taken & is_empty).sum(axis=1)
        on_used_card = 100 - (free_milli * is_taken).sum(axis=1) // 100
        on_used_node = np.where(opened, np.maximum(50 - opened, 34), on_used_card)
        on_unused_node = 33 - free_milli.sum(axis=1) // WHOLE
        return (-np.where(is_empty.all(axis=1), on_unused_node, on_used_node),)


class GpuClustering(Baseline):
    """A node with only pods of its kind; then its kind among others; then none; then others."""

    def costs(self, request: Request, moves: Moves) -> tuple[Floats, ...]:
        if not request.claims:
            return (np.zeros(len(moves.rows)),)
        own, residents = resident_bit(request), self.fleet.residents[moves.rows]
        band = np.select([residents == own, residents & own > 0, residents == 0], [75, 50, 25])
        fullness = 25 * (GPU_SCALE_MILLI - self.free_milli(moves.before)) // GPU_SCALE_MILLI
        return (-(band + fullness),)
