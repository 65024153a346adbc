"""`fairpack demo`."""

import signal
from typing import Annotated

from typer import Option


def demo(
    keep: Annotated[
        bool, Option("--keep", help="Leave the cluster up, with Fairpack, until Ctrl-C.")
    ] = False,
    seed: Annotated[int, Option(help="Another seed gives another workload.")] = 0,
) -> None:
    """Schedule one workload on a real control plane with fake GPUs, with and without Fairpack."""
    # Imported late, so that other commands start quickly.
    from fairpack.sandbox import demo_report

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    demo_report.run(seed, keep=keep)
