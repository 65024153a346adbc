"""Finds the programs of a control plane: on PATH, else from conda-forge in the user's cache."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

from fairpack.model.errors import FairpackError

_PACKAGES = {
    "etcd": "etcd",
    "kube-apiserver": "kubernetes-server",
    "kube-controller-manager": "kubernetes-server",
    "kube-scheduler": "kubernetes-server",
    "kubectl": "kubernetes-client",
    "kubelet": "kubernetes-node",
    "helm": "kubernetes-helm",
}
_INSTALLERS = ("micromamba", "mamba", "conda")


class MissingProgramError(FairpackError):
    """A program is not on PATH, and could not be installed."""


def find(program: str) -> Path:
    """Return the program's path, installing it first if need be."""
    if on_path := shutil.which(program):
        return Path(on_path)
    package = _PACKAGES[program]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fairpack"
    prefix = cache / package
    installed = prefix / "installed"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # The marker comes last, so that an interrupted download is never taken for a whole one.
            if not installed.exists():
                _install(program, package, prefix)
                installed.touch()
    except OSError as error:
        raise MissingProgramError(f"cannot install {program} into {cache}: {error}") from error
    return prefix / "bin" / program


def _install(program: str, package: str, prefix: Path) -> None:
    installer = next(filter(shutil.which, _INSTALLERS), None)
    if installer is None:
        raise MissingProgramError(
            f"{program} is not on PATH. Install it, or install micromamba, mamba or conda, with "
            f"which Fairpack fetches conda-forge's {package} itself."
        )
    print(f"Installing {package} from conda-forge into {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    options = ["--yes", "--quiet", "--override-channels", "--channel=conda-forge"]
    result = subprocess.run(
        [installer, "create", *options, f"--prefix={prefix}", package],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    if result.returncode != 0:
        raise MissingProgramError(
            f"{program} is not on PATH, and {installer} could not install {package}:\n"
            f"{result.stdout[-1000:].strip()}"
        )
