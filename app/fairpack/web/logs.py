"""Log lines for people, or one JSON object a line for machines. Both carry a record's `extra`."""

import logging
import logging.handlers
from datetime import UTC, datetime
from typing import Any

import orjson

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


def hold() -> None:
    """Keeps records until `configure`, since settings may warn before the format is known."""
    logging.basicConfig(handlers=[logging.handlers.MemoryHandler(capacity=1)], force=True)


def configure(log_format: str = "text", level: str = "info") -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if log_format == "json" else _Text())
    for held in logging.root.handlers:
        if isinstance(held, logging.handlers.MemoryHandler):
            held.setTarget(handler)  # It is flushed as it is replaced.
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    logging.captureWarnings(True)


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        fields = [f"{key}={value}" for key, value in _extra(record).items()]
        line = " ".join([self.formatTime(record), record.levelname, record.message, *fields])
        return line.replace("\n", r"\n")


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_extra(record),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return orjson.dumps(line, default=str).decode()


def _extra(record: logging.LogRecord) -> dict[str, Any]:
    return {key: value for key, value in vars(record).items() if key not in _BUILT_IN}
