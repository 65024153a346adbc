"""Completion time, waits and fairness for each tenant of a simulation."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import fmean

from fairpack.fairness.settings import HOUR
from fairpack.simulator.tenancy.workload import Job, Workload


@dataclass(frozen=True, slots=True)
class TenantOutcome:
    jobs: int
    completion_hours: float
    """The mean, from arrival to end."""
    wait_hours: float
    longest_wait_hours: float
    mean_gpus: float
    fair_share_percent: float
    """How much it held of its due: its weight's part of all GPUs or, if less, its demand."""


@dataclass(frozen=True, slots=True)
class Outcome:
    completion_hours: float
    wait_hours: float
    utilisation_percent: float
    tenants: dict[str, TenantOutcome]


class Tally:
    def __init__(self, workload: Workload) -> None:
        self.unstarted = sum(job.is_measured for job in workload.jobs)
        self._gpus = sum(node.gpus for node in workload.nodes)
        weight = sum(tenant.weight for tenant in workload.tenants)
        self._slices = {t.name: self._gpus * t.weight / weight for t in workload.tenants}
        self._now = 0.0
        self._demand: Counter[str] = Counter()
        self._held: Counter[str] = Counter()
        self._held_seconds: dict[str, float] = defaultdict(float)
        self._due_seconds: dict[str, float] = defaultdict(float)
        self._met_seconds: dict[str, float] = defaultdict(float)
        self._waits: dict[str, list[float]] = defaultdict(list)
        self._completions: dict[str, list[float]] = defaultdict(list)

    def advance(self, now: float) -> None:
        seconds, self._now = now - self._now, now
        for tenant, gpus in self._slices.items():
            due = min(gpus, self._demand[tenant])
            self._held_seconds[tenant] += seconds * self._held[tenant]
            self._due_seconds[tenant] += seconds * due
            self._met_seconds[tenant] += seconds * min(due, self._held[tenant])

    def arrive(self, job: Job) -> None:
        self._demand[job.pod.namespace] += job.cards

    def start(self, job: Job, end: float) -> None:
        tenant = job.pod.namespace
        self._held[tenant] += job.cards
        if job.is_measured:
            self.unstarted -= 1
            self._waits[tenant].append((self._now - job.pod.created) / HOUR)
            self._completions[tenant].append((end - job.pod.created) / HOUR)

    def end(self, job: Job) -> None:
        self._held[job.pod.namespace] -= job.cards
        self._demand[job.pod.namespace] -= job.cards

    def outcome(self) -> Outcome:
        """A tenant that started no measured job is left out."""
        return Outcome(
            completion_hours=fmean(h for each in self._completions.values() for h in each),
            wait_hours=fmean(hours for each in self._waits.values() for hours in each),
            utilisation_percent=100 * sum(self._held_seconds.values()) / self._now / self._gpus,
            tenants={name: self._of(name) for name in sorted(self._waits)},
        )

    def _of(self, tenant: str) -> TenantOutcome:
        due = self._due_seconds[tenant]
        return TenantOutcome(
            jobs=len(self._waits[tenant]),
            completion_hours=fmean(self._completions[tenant]),
            wait_hours=fmean(self._waits[tenant]),
            longest_wait_hours=max(self._waits[tenant]),
            mean_gpus=self._held_seconds[tenant] / self._now,
            fair_share_percent=100 * self._met_seconds[tenant] / due if due else 100.0,
        )
