"""Plays kube-scheduler's part against the real engine. Retries are instant. No preemption."""

import heapq
import math
import random
from collections import defaultdict, deque
from dataclasses import replace

from fairpack.engine import Engine
from fairpack.engine.quotas.gates import Gatekeeper
from fairpack.fairness import solver
from fairpack.fairness.settings import GATE, HOUR, Mode, QuotaSettings
from fairpack.model.allocation import Allocation
from fairpack.model.pod import Pod
from fairpack.model.refusal import Refusal
from fairpack.model.request import Request
from fairpack.placement import DEFAULT_POLICY
from fairpack.simulator.tenancy.outcome import Outcome, Tally
from fairpack.simulator.tenancy.strategy import Strategy
from fairpack.simulator.tenancy.workload import Job, Workload

SOLVE_GAP_SECONDS = 2 * HOUR
"""The service solves within seconds of a change. Here that would take most of the CPU time."""


class Simulation:
    def __init__(
        self,
        workload: Workload,
        strategy: Strategy,
        *,
        policy: str = DEFAULT_POLICY,
        settings: QuotaSettings | None = None,
        seed: int = 0,
    ) -> None:
        self._workload, self._strategy, self._random = workload, strategy, random.Random(seed)
        self._now, self._solved_at = 0.0, -math.inf
        self._is_fair = strategy in (Strategy.FAIR, Strategy.GATES)
        changes = {
            "mode": Mode.ENFORCE if self._is_fair else Mode.OFF,
            "gates": strategy is Strategy.GATES,
            "speed_profiles": workload.profiles,
        }
        quotas = (settings or QuotaSettings()).model_copy(update=changes)
        self._engine = engine = Engine(policy, clock=lambda: self._now, quotas=quotas)
        self._nodes_of: dict[str, list[str]] = defaultdict(list)
        self._gpus_of: dict[str, float] = defaultdict(float)
        self._type_of = {node.name: node.devices[0].kind.gpu_type for node in workload.nodes}
        for node in workload.nodes:
            engine.set_node(node)
            self._nodes_of[self._type_of[node.name]].append(node.name)
            self._gpus_of[self._type_of[node.name]] += node.gpus
        engine.quotas.set_tenants(workload.tenants)
        self._gatekeeper = Gatekeeper(engine.quotas, engine.place, engine.release)
        self._numbers = {job.pod.uid: number for number, job in enumerate(workload.jobs)}
        self._queues: dict[tuple[str, Request], deque[Job]] = defaultdict(deque)
        self._endings: list[tuple[float, int]] = []
        self._tally = Tally(workload)

    def run(self, until: float = math.inf) -> Outcome:
        """Until every measured job has started, since its end is then known."""
        jobs, endings = self._workload.jobs, self._endings
        arrivals = deque(jobs)
        while self._tally.unstarted and (arrivals or endings):
            next_arrival = arrivals[0].pod.created if arrivals else math.inf
            self._now = min(next_arrival, endings[0][0] if endings else math.inf, until)
            self._tally.advance(self._now)
            if self._now == until:
                break
            while arrivals and arrivals[0].pod.created <= self._now:
                self._arrive(arrivals.popleft())
            while endings and endings[0][0] <= self._now:
                job = jobs[heapq.heappop(endings)[1]]
                self._engine.forget_pod(job.pod.uid)
                self._tally.end(job)
            self._schedule()
        return self._tally.outcome()

    def _arrive(self, job: Job) -> None:
        self._tally.arrive(job)
        if self._strategy is Strategy.GATES:
            self._engine.observe_pod(replace(job.pod, gates=(GATE,)))
        else:
            self._engine.observe_pod(job.pod)
            self._queues[job.pod.namespace, job.pod.request].append(job)

    def _schedule(self) -> None:
        quotas = self._engine.quotas
        if self._is_fair:
            if quotas.books.queues and self._now - self._solved_at >= SOLVE_GAP_SECONDS:
                quotas.solve_with(solver.solve)
                self._solved_at = self._now
            quotas.tick()
        while self._open_gates() | self._try_queues():
            pass

    def _open_gates(self) -> bool:
        released = self._gatekeeper.take_due(limit=len(self._workload.jobs))
        for pod in released:
            job = self._workload.jobs[self._numbers[pod.uid]]
            self._engine.observe_pod(job.pod)
            if not self._try(job):
                self._queues[pod.namespace, pod.request].append(job)
        return bool(released)

    def _try_queues(self) -> bool:
        """In order of arrival, where a later pod may pass one that is refused."""
        heads = [(self._numbers[q[0].pod.uid], q) for q in self._queues.values() if q]
        heapq.heapify(heads)
        has_started = False
        while heads:
            _, queue = heapq.heappop(heads)
            if self._try(queue[0]):
                has_started = True
                queue.popleft()
                if queue:
                    heapq.heappush(heads, (self._numbers[queue[0].pod.uid], queue))
        return has_started

    def _try(self, job: Job) -> bool:
        """As in a cluster, a pod for which no node has enough GPUs never reaches the filter."""
        supply, pod = self._engine.quotas.supply, job.pod
        roomy = [name for name in job.seconds if supply.most_free(name) >= job.cards]
        if not roomy and pod.uid not in self._engine.reservations:
            return False
        placed = self._engine.place(pod) if self._is_fair else self._place_unfairly(job, roomy)
        if not isinstance(placed, Allocation):
            return False
        self._start(job, replace(pod, node=placed.node, started=self._now))
        return True

    def _place_unfairly(self, job: Job, gpu_types: list[str]) -> Allocation | Refusal | None:
        if self._strategy is Strategy.STATIC:
            account = self._engine.quotas.books.account_for(job.pod.namespace)
            part = account.tenant.weight / sum(each.weight for each in self._workload.tenants)
            caps = {name: round(part * gpus) for name, gpus in self._gpus_of.items()}
            gpu_types = [n for n in gpu_types if account.held([n]) + job.cards <= caps[n]]
        if not gpu_types:
            return None
        if self._strategy is Strategy.BLIND_FIFO:
            chosen = self._random.choice(gpu_types)
        else:
            chosen = min(gpu_types, key=job.seconds.__getitem__)
        return self._engine.place(job.pod, self._nodes_of[chosen])

    def _start(self, job: Job, bound: Pod) -> None:
        self._engine.observe_pod(bound)
        end = self._now + job.seconds[self._type_of[bound.node or ""]]
        heapq.heappush(self._endings, (end, self._numbers[bound.uid]))
        self._tally.start(job, end)
