"""How well the policies pack, in the simulator. Prints the tables of docs/benchmarks.md.

FAIRPACK_DATA=... python benchmarks/packing.py published | priced | generated | churn | mig
"""

import argparse
import csv
import functools
import os
import statistics
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from fairpack.placement import policies
from fairpack.simulator import ceiling, experiments, generate, replay, traces

PRICED = "fgd-priced"
UNSEEN_SHAPES = range(101, 113)
"""Shapes 0 to 15 were used in choosing the constants of `fgd-priced`; these were not."""
PAST_FULL = 1.01
"""Enough for the figures up to 100% load: a seed's pods begin the same at any load."""
CHURN_PODS = 60_000
MIG_CHURN_PODS = 4_000
MIG_LOAD = 1.0

with (Path(__file__).parent / "reference/published_allocation.csv").open() as file:
    PUBLISHED = {(row["trace"], row["policy"]): row for row in csv.DictReader(file)}
TRACES = sorted({trace for trace, _ in PUBLISHED})


@functools.cache
def inputs(source):
    """Nodes and pods: of a trace by name, of a MIG mix, or of a generated shape by number."""
    if isinstance(source, generate.MigMix):
        return generate.mig_cluster(), generate.mig_workload(source)
    if isinstance(source, int):
        nodes = generate.cluster(source)
        return nodes, generate.workload(nodes, source)
    folder = Path(os.environ["FAIRPACK_DATA"]) / "openb"
    nodes = traces.read_nodes(folder / "openb_node_list_gpu_node.csv")
    return nodes, traces.read_pods(folder / f"openb_pod_list_{source}.csv", nodes)


def run(source, policy, seed, load=1.3, churn=0, knows_mix=False):
    if churn:
        scenario = experiments.churn(*inputs(source), load, seed, churn)
    else:
        scenario = experiments.fill(*inputs(source), load, seed)
    result = replay.run(scenario, policy, knows_mix=knows_mix, seed=seed)
    return replace(result, curve=(), placements=())


class Runs:
    """Results over the seeds, and their means."""

    def __init__(self, pool, seeds, source, policy, **options):
        self.results = list(pool.map(functools.partial(run, source, policy, **options), seeds))

    def __getattr__(self, figure):
        return statistics.mean(getattr(result, figure) or 0 for result in self.results)


def heading(*names):
    row(*names)
    row("---", *["---:"] * (len(names) - 1))


def row(*cells):
    texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def table(names, rows):
    """Prints the rows as they come, then the mean of each column."""
    heading(*names)
    seen = []
    for name, *figures in rows:
        row(name, *figures)
        seen.append(figures)
    row("**mean**", *(float(statistics.mean(column)) for column in zip(*seen, strict=True)))


def paper(trace, policy, load):
    return float(PUBLISHED[trace, policy][f"allocated_at_{load}"])


def published(runs):
    heading("Trace", "Policy", "At 130%", "Published", "Difference", "Load at first refusal")
    baselines = [("default", policy) for policy in policies.BASELINES]
    for trace, policy in [(trace, "fgd") for trace in TRACES] + baselines:
        ours, theirs = runs(trace, policy, knows_mix=True), paper(trace, policy, 130)
        end = ours.allocated_at_end
        row(trace, policy, end, theirs, end - theirs, ours.load_at_first_refusal)


def priced(runs):
    def figures(trace):
        ours, fgd = runs(trace, PRICED), runs(trace, "fgd", load=PAST_FULL)
        return (
            *(trace, ours.allocated_at_100, ours.allocated_at_100 - paper(trace, "fgd", 100)),
            *(ours.allocated_at_end, ours.allocated_at_end - paper(trace, "fgd", 130)),
            *(ceiling.percent(*inputs(trace)), fgd.allocated_at_100),
            *(ours.eight_gpu_pods_refused_by_90, fgd.eight_gpu_pods_refused_by_90),
        )

    names = ["At 100%", "Over FGD", "At 130%", "Over FGD", "Ceiling", "`fgd` at 100%"]
    names += ["8-GPU refused", "By `fgd`"]
    table(("Trace", *names), map(figures, TRACES))


def generated(runs):
    def figures(shape):
        ours, fgd = (
            runs(shape, policy, load=PAST_FULL).allocated_at_100 for policy in (PRICED, "fgd")
        )
        return shape, ours, fgd, ours - fgd

    table(("Shape", f"`{PRICED}`", "`fgd`", "Difference"), map(figures, UNSEEN_SHAPES))


def churn(runs):
    heading("Policy", "GPU demand refused", "8-GPU pods refused", "Mean allocated")
    for policy in (PRICED, "fgd"):
        ours = runs("default", policy, load=0.95, churn=CHURN_PODS)
        big = 100 * ours.eight_gpu_pods_refused / ours.eight_gpu_pods
        row(f"`{policy}`", ours.gpu_demand_refused, big, ours.mean_allocated)


def mig(runs):
    names = PRICED, "fgd", "first-fit", "spread", "hami-binpack"
    heading("Mix", *(f"`{name}`" for name in names), "Over the mean of the last three")
    for mix in generate.MigMix:
        results = [runs(mix, name, load=MIG_LOAD, churn=MIG_CHURN_PODS) for name in names]
        accepted = [100 - 100 * each.pods_refused / each.pods for each in results]
        cells = (
            f"{a:.1f} / {r.mean_allocated:.1f}" for a, r in zip(accepted, results, strict=True)
        )
        row(mix, *cells, f"{accepted[0] / statistics.mean(accepted[2:]) - 1:+.1%}")


def main():
    tables = {each.__name__: each for each in (published, priced, generated, churn, mig)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    with ProcessPoolExecutor(arguments.processes) as pool:
        tables[arguments.table](functools.partial(Runs, pool, range(arguments.seeds)))


if __name__ == "__main__":
    main()
