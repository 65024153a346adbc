"""Which node and card strand the least GPU."""

from fairpack.placement.policies import DEFAULT_POLICY, POLICIES

__all__ = ["DEFAULT_POLICY", "POLICIES"]
