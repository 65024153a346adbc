"""Heterogeneity-aware max-min fairness, after Gavel (Narayanan et al., OSDI 2020, section 4).

A tenant's *level* is the value that it receives over the best value that it could get from its
slice alone. Water filling raises the levels lexicographically, the smallest first.
"""

import bisect
import math
from collections.abc import Callable, Mapping
from itertools import chain

from fairpack.fairness.problem import Preferences, Problem, Quotas, Solution
from fairpack.fairness.program import Program, SolveError, Variable, by_type, summed
from fairpack.fairness.slices import Slice, cut_slices

FAIRNESS_KEPT = 0.99
"""The part of its level that every tenant keeps through the last stage."""
_OWED_WEIGHT, _HELD_WEIGHT, _PREVIOUS_WEIGHT, _VALUE_WEIGHT = 5.0, 2.0, 1.0, 0.01
"""Reclaim follows quota, so quota covers guarantees, then holdings, and then stays where it was."""
_ZERO = 1e-9
_DUAL_ZERO = 1e-7
_SLACKS = (1e-8, 1e-7, 1e-6, 1e-5, 1e-4)
"""How far settled levels may sink. Exact floors leave one feasible point, which rounding hides."""


def solve(problem: Problem, preferences: Preferences | None = None) -> Solution:
    """Fair quotas. Without `preferences` the last stage is skipped."""
    slices = cut_slices(problem)
    alone = _Alone(problem, slices)
    slice_values = alone.best_values(lambda tenant, gpu_type: slices[tenant].gpus[gpu_type])
    weights = {tenant.name: tenant.weight for tenant in problem.tenants}
    empty = [tenant for tenant in slices if slice_values[tenant] <= _ZERO]
    # Tenants whose slice is worth nothing share the leftovers, those of weight 0 last of all.
    passes = [
        {tenant: value for tenant, value in slice_values.items() if value > _ZERO},
        {tenant: weights[tenant] for tenant in empty if weights[tenant]},
        {tenant: 1.0 for tenant in empty if not weights[tenant]},
    ]
    filling = _WaterFilling(problem, slices, alone, passes[0] | passes[1] | passes[2])
    for tenants in passes:
        filling.fill(list(tenants))
    if preferences is not None:
        filling.apply(preferences)
    return filling.solution()


class _Alone:
    """What each tenant could get with no rival. One program answers for all of them."""

    def __init__(self, problem: Problem, slices: Mapping[str, Slice]) -> None:
        self._program = program = Program(problem, slices)
        self._limits = {
            (tenant, gpu_type): program.row(summed(of_type))
            for tenant, cells in program.cells.items()
            for gpu_type, of_type in by_type(cells).items()
        }
        program.maximise((cell.gpus, cell.value) for cell in chain(*program.cells.values()))

    def best_values(self, limit: Callable[[str, str], float]) -> dict[str, float]:
        for key, row in self._limits.items():
            row.SetUb(limit(*key))
        if not (self._program.solve() or self._program.solve(cold=True)):
            raise SolveError("the solver could not value the tenants' slices")
        return {
            tenant: sum(cell.value * cell.gpus.solution_value() for cell in cells)
            for tenant, cells in self._program.cells.items()
        }


class _WaterFilling:
    """One program, of which only the bounds change from round to round."""

    def __init__(
        self,
        problem: Problem,
        slices: Mapping[str, Slice],
        alone: _Alone,
        units: Mapping[str, float],
    ) -> None:
        self._problem, self._slices, self._alone, self._units = problem, slices, alone, units
        self._program = program = Program(problem, slices)
        self._capacity_rows = {
            gpu_type: program.row(summed(cells), high=problem.capacity[gpu_type])
            for gpu_type, cells in by_type(chain(*program.cells.values())).items()
        }
        self._water = program.variable(low=-math.inf)
        self._levels: dict[str, Variable] = {}
        self._above_water = {}
        for tenant, cells in program.cells.items():
            self._levels[tenant] = level = program.variable()
            value = [(cell.gpus, cell.value) for cell in cells]
            program.row([*value, (level, -units[tenant])], low=0.0)
            self._above_water[tenant] = program.row([(level, 1.0), (self._water, -1.0)])
        program.maximise([(self._water, 1.0)])
        self._settled: dict[str, float] = {}
        self._exhausted: set[str] = set()
        self._slack = _SLACKS[0]

    def fill(self, rising: list[str]) -> None:
        """Each round settles the tenants that reach their ceilings, then the next bottleneck."""
        while rising:
            best = self._alone.best_values(self._limit)
            ceilings = {tenant: best[tenant] / self._units[tenant] for tenant in rising}
            for tenant in self._satisfiable(ceilings):
                self._settle(tenant, ceilings.pop(tenant))
            if ceilings:
                self._settle_bottleneck(list(ceilings))
            rising = [tenant for tenant in ceilings if tenant not in self._settled]

    def apply(self, preferences: Preferences) -> None:
        """The last stage: give up a little fairness for stable quotas that pods can be placed in.

        Nobody falls below level 1, its slice.
        """
        for tenant, level in self._settled.items():
            self._settle(tenant, max(min(level, 1.0), FAIRNESS_KEPT * level))
        objective = []
        anchors = (
            (self._owed(preferences.held), _OWED_WEIGHT),
            (preferences.held, _HELD_WEIGHT),
            (preferences.previous, _PREVIOUS_WEIGHT),
        )
        for tenant, cells in self._program.cells.items():
            for cell in cells:
                gain = preferences.gain.get((tenant, cell.position), {}).get(cell.gpu_type, 0.0)
                objective.append((cell.gpus, gain + _VALUE_WEIGHT * cell.value))
            for gpu_type, of_type in by_type(cells).items():
                for amounts, weight in anchors:
                    if gpus := amounts.get(tenant, {}).get(gpu_type):
                        kept = self._program.variable(high=gpus)
                        self._program.row([*summed(of_type), (kept, -1.0)], low=0.0)
                        objective.append((kept, weight))
        self._program.maximise(objective)

    def solution(self) -> Solution:
        self._water.SetBounds(0.0, 0.0)
        self._solve()
        placed, quotas = {}, {}
        for tenant in self._problem.tenants:
            classes: list[dict[str, float]] = [{} for _ in tenant.classes]
            quota = dict.fromkeys(self._problem.capacity, 0.0)
            for cell in self._program.cells.get(tenant.name, ()):
                if (gpus := cell.gpus.solution_value()) > _ZERO:
                    classes[cell.position][cell.gpu_type] = gpus
                    quota[cell.gpu_type] += gpus
            placed[tenant.name], quotas[tenant.name] = tuple(classes), quota
        return Solution(quotas, placed)

    def _owed(self, held: Quotas) -> Quotas:
        """The part of each guarantee that the tenant holds, or that its waiting pods could take."""
        owed = {}
        for tenant in self._problem.tenants:
            if tenant.guarantee and (part := self._slices.get(tenant.name)):
                has = held.get(tenant.name, {})
                waiting = sum(pods.demand for pods in tenant.classes) - sum(has.values())
                owed[tenant.name] = {
                    name: min(gpus, has.get(name, 0.0) + max(waiting, 0.0))
                    for name, gpus in part.guaranteed.items()
                }
        return owed

    def _limit(self, tenant: str, gpu_type: str) -> float:
        """Of a type that has run out, a tenant that is still rising has only its pinned floor."""
        if gpu_type in self._exhausted:
            return self._slices[tenant].pinned_floor.get(gpu_type, 0.0)
        return self._problem.capacity[gpu_type]

    def _satisfiable(self, ceilings: Mapping[str, float]) -> list[str]:
        """The tenants whose ceiling the water can reach, found by bisection."""
        marks = sorted(set(ceilings.values()))

        def out_of_reach(mark: float) -> bool:
            # A lower ceiling sinks along with the water, so that every probe is feasible.
            for tenant, ceiling in ceilings.items():
                self._above_water[tenant].SetLb(min(ceiling - mark, 0.0))
            self._water.SetUb(mark)
            self._solve()
            return bool(self._water.solution_value() < mark * (1 - _ZERO))

        reached = bisect.bisect_left(marks, True, key=out_of_reach)
        highest = marks[reached - 1] if reached else -math.inf
        return [tenant for tenant, ceiling in ceilings.items() if ceiling <= highest]

    def _settle_bottleneck(self, rising: list[str]) -> None:
        """Raise the water until it stops. A non-zero dual marks a tenant or type that stops it."""
        for tenant in rising:
            self._above_water[tenant].SetLb(0.0)
        self._water.SetUb(math.inf)
        self._solve()
        level = self._water.solution_value()
        duals = {tenant: abs(self._above_water[tenant].dual_value()) for tenant in rising}
        prices = {name: abs(row.dual_value()) for name, row in self._capacity_rows.items()}
        self._exhausted |= _significant(prices)
        for tenant in sorted(_significant(duals)):
            self._settle(tenant, level)

    def _settle(self, tenant: str, level: float) -> None:
        self._settled[tenant] = level
        self._levels[tenant].SetLb(max(level, 0.0) * (1 - self._slack))
        self._above_water[tenant].SetLb(-math.inf)

    def _solve(self) -> None:
        """The program is feasible by construction, so a refusal is numerical: loosen and retry."""
        if self._program.solve():
            return
        for self._slack in [slack for slack in _SLACKS if slack >= self._slack]:
            for tenant, level in self._settled.items():
                self._settle(tenant, level)
            if self._program.solve(cold=True):
                return
        raise SolveError("the solver found no answer; are some amounts vastly larger than others?")


def _significant(duals: Mapping[str, float]) -> set[str]:
    noise = _DUAL_ZERO * max(duals.values())
    return {name for name, dual in duals.items() if dual > noise}
