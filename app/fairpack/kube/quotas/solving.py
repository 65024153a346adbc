"""The quota loop. It solves in another process, since a busy thread would slow every filter."""

import asyncio
import contextlib
import logging
import pickle
import sys
import time
from asyncio.subprocess import PIPE, Process

from fairpack.engine.quotas import Quotas
from fairpack.engine.quotas.planning import Draft
from fairpack.fairness.problem import MAX_TENANTS, Preferences, Problem, Solution
from fairpack.fairness.slices import slice_solution
from fairpack.kube.waiting import backoff
from fairpack.model.errors import FairpackError

log = logging.getLogger(__name__)

_REST_SECONDS = 1.0


class SolverProcess:
    """Started when first needed, and again after it has failed."""

    def __init__(self, deadline_seconds: float) -> None:
        self._deadline_seconds = deadline_seconds
        self._process: Process | None = None

    async def solve(self, problem: Problem, preferences: Preferences) -> Solution:
        if len(problem.tenants) > MAX_TENANTS:
            raise FairpackError(f"over {MAX_TENANTS} tenants have pods; group them in GPUTenants")
        try:
            async with asyncio.timeout(self._deadline_seconds):
                answer: Solution | str = pickle.loads(await self._ask((problem, preferences)))
        except (OSError, EOFError, ValueError, RuntimeError) as error:
            await self.stop()
            cause = "missed its deadline" if isinstance(error, TimeoutError) else "has stopped"
            raise FairpackError(f"the solver {cause}") from error
        if isinstance(answer, str):
            raise FairpackError(answer)
        return answer

    async def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.communicate()

    async def _ask(self, question: object) -> bytes:
        self._process = process = self._process or await asyncio.create_subprocess_exec(
            sys.executable, "-m", "fairpack.fairness.worker", stdin=PIPE, stdout=PIPE
        )
        assert process.stdin
        assert process.stdout
        process.stdin.write(pickle.dumps(question))
        return await process.stdout.readexactly(int(await process.stdout.readline()))


async def keep_solving(quotas: Quotas) -> None:
    """On a timer, and whenever demand, holdings, capacity or the tenants have changed."""
    solver = SolverProcess(quotas.settings.solve_deadline_seconds)
    solved: object = None
    due, delays = 0.0, backoff(_REST_SECONDS, quotas.settings.solve_seconds)
    try:
        while True:
            version, draft = quotas.version, quotas.planner.begin()
            while quotas.planner.add_tenant(draft):
                await asyncio.sleep(0)
            problem = quotas.planner.problem(draft)
            if (problem, draft.held) != solved or time.monotonic() >= due:
                if not await _solve(quotas, solver, draft, problem):
                    await asyncio.sleep(next(delays))
                    continue
                solved = problem, draft.held
                due = time.monotonic() + quotas.settings.solve_seconds
                delays = backoff(_REST_SECONDS, quotas.settings.solve_seconds)
            await asyncio.sleep(_REST_SECONDS)
            while quotas.version == version and time.monotonic() < due:
                await asyncio.sleep(_REST_SECONDS / 4)
    finally:
        await solver.stop()


async def _solve(quotas: Quotas, solver: SolverProcess, draft: Draft, problem: Problem) -> bool:
    """A failure keeps the last good quotas or, if there are none, gives each tenant its slice."""
    activity, start = quotas.activity, time.monotonic()
    try:
        if problem.tenants:
            solution = await solver.solve(problem, quotas.planner.preferences(draft, problem))
        else:
            solution = Solution({}, {})
    except FairpackError as error:
        log.error("solving quotas: %s", error)
        activity.failed_solves += 1
        if not any(account.quota for account in quotas.books.accounts.values()):
            quotas.adopt(draft, slice_solution(problem))
        return False
    quotas.adopt(draft, solution)
    activity.solves += 1
    activity.last_solve_seconds = time.monotonic() - start
    activity.solve_seconds += activity.last_solve_seconds
    return True
