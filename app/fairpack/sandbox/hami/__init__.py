"""The device plugin's side of HAMi's protocol.

It is stricter than HAMi's own, which trusts its scheduler: it demands the node lock, and checks
every row against the container's request and against what the card already holds. It shares no
code with `stacks`, which writes these annotations, so that each checks the other.
"""

from fairpack.sandbox.hami.plugin import allocate

__all__ = ["allocate"]
