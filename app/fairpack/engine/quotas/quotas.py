"""The parts of quota enforcement, and what a driver asks of them."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace

from fairpack.engine.inventory import Inventory
from fairpack.engine.quotas import preemption, report
from fairpack.engine.quotas.admission import Admission
from fairpack.engine.quotas.books import Books
from fairpack.engine.quotas.holding import NodeHold
from fairpack.engine.quotas.planning import Draft, Planner
from fairpack.engine.quotas.report import TenantReport
from fairpack.engine.quotas.supply import Supply
from fairpack.engine.quotas.turns import Turns
from fairpack.fairness.catalog import Catalog
from fairpack.fairness.problem import Preferences, Problem, Solution
from fairpack.fairness.settings import GATE, QuotaSettings
from fairpack.fairness.tenants import Tenant
from fairpack.model.gpu_types import GpuTypes
from fairpack.model.pod import Pod
from fairpack.model.request import Request
from fairpack.placement.arrays import Bools
from fairpack.placement.fragmentation import Fragmentation


class Quotas:
    """The driver solves: it takes a problem from `planner`, and brings the answer to `adopt`."""

    def __init__(
        self,
        settings: QuotaSettings,
        spellings: GpuTypes,
        *,
        pods: Mapping[str, Pod],
        inventory: Inventory,
        clock: Callable[[], float],
        fits: Callable[[Request], Bools],
        fragmentation: Callable[[], Fragmentation],
    ) -> None:
        catalog = Catalog(settings, spellings)
        self.settings = settings
        self.books = Books(pods, inventory, catalog, settings, clock)
        self.supply = Supply(inventory, catalog, fits)
        self.hold = NodeHold(self.books, self.supply)
        self.turns = Turns(self.books, self.supply, self.hold)
        self.admission = Admission(self.books, self.supply, self.turns, self.hold)
        self.planner = Planner(self.books, self.supply, fragmentation)
        self.activity = report.Activity()
        inventory.listeners.append(self.books.update)

    @property
    def version(self) -> tuple[int, int]:
        """Changes whenever the quota problem may have."""
        return self.books.version, self.books.inventory.fleet.hardware_version

    def set_tenants(self, tenants: Iterable[Tenant]) -> None:
        self.books.set_tenants(tenants)
        self.turns.forget_fronts()

    def adopt(self, draft: Draft, solution: Solution) -> None:
        self.turns.planned = self.planner.apply(draft, solution)
        self.turns.forget_fronts()

    def solve_with(self, solve: Callable[[Problem, Preferences], Solution]) -> None:
        """For a driver that can afford to wait for the solver."""
        draft = self.planner.begin()
        problem = self.planner.problem(draft)
        self.adopt(draft, solve(problem, self.planner.preferences(draft, problem)))

    def tick(self) -> None:
        """Whatever depends on time. Call it about twice a second."""
        for uid in self.admission.cleared.overdue():
            self.admission.cleared.cancel(uid)
        self.turns.tick()
        self.hold.tick()

    def should_gate(self, pod: Pod) -> bool:
        return GATE not in pod.gates and not self.books.is_exempt_from_gate(pod)

    def permit_preemptions(self, pod: Pod, victims: Mapping[str, Collection[str]]) -> list[str]:
        """The nodes on which the pod may evict these victims, given by UID."""
        nodes = [
            node
            for node, uids in victims.items()
            if preemption.may_preempt(self.books, self.supply, self.hold, pod, node, uids)
        ]
        # Else it could evict, be refused the room that it made, and evict again.
        if any(victims[node] for node in nodes):
            self.admission.cleared.start(pod.uid)
        return nodes

    def report(self) -> report.Report:
        return report.Report(
            mode=self.settings.mode,
            tenants=list(report.tenant_reports(self.books, self.supply)),
            activity=replace(self.activity),
            held_node=self.hold.node if self.hold.queue else None,
        )

    async def tenants_in_turns(self) -> list[TenantReport]:
        """As in `report`, but the event loop gets a turn after each tenant."""
        tenants = []
        for tenant in report.tenant_reports(self.books, self.supply):
            tenants.append(tenant)
            await asyncio.sleep(0)
        return tenants
