"""Why a pod waits, or is where it is. It makes trial placements, so give it its own engine."""

from fairpack.engine.explanation.verdict import explain

__all__ = ["explain"]
