"""HAMi's protocol, spoken in place of its scheduler to the device plugin that enforces shares."""

from fairpack.stacks.hami import lock, record, register, requests

__all__ = ["lock", "record", "register", "requests"]
