"""`fairpack demo`."""

import signal
from typing import Annotated

from typer import Option

from fairpack.cli import simulate
from fairpack.placement import DEFAULT_POLICY
from fairpack.sandbox.programs import MissingProgramError


def demo(
    keep: Annotated[
        bool, Option("--keep", help="Leave the cluster up, with Fairpack, until Ctrl-C.")
    ] = False,
    seed: Annotated[int, Option(min=0, help="Another seed gives another workload.")] = 0,
) -> None:
    """Schedule one workload on a real control plane with fake GPUs, with and without Fairpack."""
    # Imported late, so that other commands start quickly.
    from fairpack.sandbox import demo_report

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        demo_report.run(seed, keep=keep)
    except MissingProgramError as error:
        if keep:
            raise
        print(f"{error}\n\nSIMULATED instead: no Kubernetes runs, and least-allocated is a model")
        print("of kube-scheduler's default scoring.\n")
        simulate.simulate(policy=["least-allocated", "best-fit", DEFAULT_POLICY], seed=seed)
