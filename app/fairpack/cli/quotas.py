"""`fairpack quotas`."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import rich
from rich.table import Table
from rich.text import Text
from typer import Argument, Option, Typer

app = Typer(no_args_is_help=True, help="Solve and inspect fair quotas.")

AsJson = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
_DIGITS = 6


@app.command()
def solve(
    file: Annotated[Path, Argument(help="A JSON object with capacity and tenants.")],
    as_json: AsJson = False,
) -> None:
    """Solve one quota problem, with no cluster."""
    # Imported late, so that other commands start quickly.
    from fairpack.fairness import problem_file, solver

    problem = problem_file.read_problem(file)
    solution = solver.solve(problem)
    allocation = {
        tenant: {name: round(gpus, _DIGITS) for name, gpus in quota.items()}
        for tenant, quota in solution.quotas.items()
    }
    throughput = {
        tenant.name: sum(
            problem.speeds(pods)[name] * gpus
            for pods, placed in zip(tenant.classes, solution.placed[tenant.name], strict=True)
            for name, gpus in placed.items()
        )
        for tenant in problem.tenants
    }
    if as_json:
        print(json.dumps({"allocation": allocation, "throughput": throughput}, indent=2))
        return
    rows = [[name, *quota.values(), throughput[name]] for name, quota in allocation.items()]
    _print_table(["Tenant", *problem.capacity, "Throughput"], rows)


def _print_table(header: list[str], rows: Iterable[Iterable[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for title in header:
        table.add_column(Text(title), overflow="fold")
    for row in rows:
        table.add_row(*(Text(f"{c:.5g}" if isinstance(c, float) else str(c)) for c in row))
    rich.print(table)
