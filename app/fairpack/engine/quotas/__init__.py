"""Fair quotas, enforced on the engine's view of the cluster. No I/O, and the engine's clock."""

from fairpack.engine.quotas.quotas import Quotas

__all__ = ["Quotas"]
