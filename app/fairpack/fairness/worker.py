"""The solver's process: pickled problems in, pickled answers out, until its parent closes stdin."""

import contextlib
import os
import pickle
import signal
import sys

from fairpack.fairness import solver
from fairpack.fairness.program import SolveError


def main() -> None:
    os.nice(10)  # Placing pods comes first.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    while True:
        problem, preferences = pickle.load(sys.stdin.buffer)
        try:
            answer = pickle.dumps(solver.solve(problem, preferences))
        except SolveError as error:
            answer = pickle.dumps(str(error))
        sys.stdout.buffer.write(b"%d\n%b" % (len(answer), answer))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    with contextlib.suppress(EOFError, BrokenPipeError):
        main()
