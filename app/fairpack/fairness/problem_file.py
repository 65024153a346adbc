"""Reads the file that `fairpack quotas solve` takes."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from fairpack.fairness.problem import MAX_TENANTS, Problem
from fairpack.model.errors import InputError

MAX_FILE_BYTES = 8 * 2**20
_COMMENT_KEYS = ("id", "tests", "expected", "obtained")


def read_problem(path: Path) -> Problem:
    try:
        with path.open("rb") as file:
            return _parse(file.read(MAX_FILE_BYTES + 1))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        cause = "unknown key" if first["type"] == "unexpected_keyword_argument" else first["msg"]
        raise InputError(f"{path}: {where}: {cause}") from error
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def _parse(content: bytes) -> Problem:
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"larger than {MAX_FILE_BYTES // 2**20} MiB")
    document = json.loads(content, object_pairs_hook=_unambiguous)
    if not isinstance(document, dict):
        raise ValueError('expected one object with "capacity" and "tenants"')
    fields = {key: value for key, value in document.items() if key not in _COMMENT_KEYS}
    problem = TypeAdapter(Problem).validate_python(fields)
    if len(problem.tenants) > MAX_TENANTS:
        raise ValueError(f"more than {MAX_TENANTS} tenants")
    _refuse_repeats("tenant", (tenant.name for tenant in problem.tenants))
    _refuse_unknown_types(problem)
    # Where several answers are equally fair, the order of keys must not choose among them.
    return replace(problem, capacity=dict(sorted(problem.capacity.items())))


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    _refuse_repeats("key", (key for key, _ in pairs))
    return dict(pairs)


def _refuse_repeats(what: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"the {what} {name!r} appears {count} times")


def _refuse_unknown_types(problem: Problem) -> None:
    def check(where: str, names: Iterable[str], known: Iterable[str]) -> None:
        if unknown := sorted(set(names).difference(known)):
            raise ValueError(f'{where} names {unknown[0]!r}, which is not in "capacity"')

    check("worth", problem.worth, problem.capacity)
    for name, members in problem.groups.items():
        check(f"group {name!r}", members, problem.capacity)
        _refuse_repeats("type", members)
    types_and_groups = [*problem.capacity, *problem.groups]
    for tenant in problem.tenants:
        check(f"tenant {tenant.name!r}", [*tenant.guarantee, *tenant.cap], types_and_groups)
        for pods in tenant.classes:
            check(f"a speed of tenant {tenant.name!r}", pods.speed or (), problem.capacity)
