"""The caps in a pod's way, and how far they would have to rise."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fairpack.engine.explanation import words
from fairpack.engine.explanation.values import Blocker, Cause, Change, Finding
from fairpack.fairness.account import NEGLIGIBLE_GPUS, Account
from fairpack.fairness.catalog import Catalog

_DIGITS = 3


class _Breach(NamedTuple):
    field: str
    cap: float
    held: float
    added: float

    @property
    def needed(self) -> float:
        """Rounded up, so that the figure works when it is copied."""
        scale: int = 10**_DIGITS
        return math.ceil((self.held + self.added - NEGLIGIBLE_GPUS / 2) * scale) / scale


def findings(account: Account, catalog: Catalog, sizes: Mapping[str, float]) -> Iterator[Finding]:
    """For the capped type that takes the least change. Every cap on it must rise."""
    by_type = (list(_breaches(account, catalog, name, gpus)) for name, gpus in sizes.items())
    breaches = min(filter(None, by_type), key=_effort, default=[])
    tenant = account.tenant.name
    for breach in breaches:
        held = words.counted(breach.held, "GPU", _DIGITS)
        text = (
            f"Tenant {tenant} holds {held} under its {breach.field} of "
            f"{_exact(breach.cap)}, and the pod needs {_exact(breach.added)} more."
        )
        change = _way_out(tenant, breaches) if breach is breaches[0] else None
        yield Cause(Blocker.QUOTA, text), change


def _breaches(account: Account, catalog: Catalog, gpu_type: str, gpus: float) -> Iterator[_Breach]:
    tenant = account.tenant
    caps = [(f"caps.{name}", cap, catalog.covered_by(name)) for name, cap in tenant.caps.items()]
    if tenant.total_cap is not None:
        caps.append(("totalCap", tenant.total_cap, frozenset({*account.meters, gpu_type})))
    for field, cap, covered in caps:
        if gpu_type in covered and account.held(covered) + gpus > cap + NEGLIGIBLE_GPUS:
            yield _Breach(field, cap, account.held(covered), gpus)


def _effort(breaches: list[_Breach]) -> tuple[int, float]:
    return len(breaches), sum(each.needed - each.cap for each in breaches)


def _way_out(tenant: str, breaches: list[_Breach]) -> Change:
    first, *others = breaches
    text = f"raise {first.field} of GPUTenant {tenant} to {_exact(first.needed)}"
    text += "".join(f" and {each.field} to {_exact(each.needed)}" for each in others)
    if all(each.added <= each.cap for each in breaches):
        excess = max(each.needed - each.cap for each in breaches)
        text += f", or let the tenant give up {words.counted(excess, 'GPU', _DIGITS)}"
    return Change(text)


def _exact(gpus: float) -> str:
    return words.number(gpus, _DIGITS)
