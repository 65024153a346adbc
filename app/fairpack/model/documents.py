"""YAML that people write, and one line that says what is wrong with it."""

import difflib
from pathlib import Path
from typing import Any

import pydantic
import yaml

from fairpack.model.errors import InputError


class _TextLoader(yaml.BaseLoader):
    """Leaves scalars as text for their field's type to read, so that `off` is not a boolean."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        _refuse_repeated_keys(node)
        mapping = super().construct_mapping(node, deep)
        return {key: value for key, value in mapping.items() if value not in ("", "~", "null")}


class _ManifestLoader(yaml.SafeLoader):
    """Keeps what kubectl keeps: merge keys, nulls and empty text. Other scalars stay as text."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        _refuse_repeated_keys(node)
        return node


def _as_written(_: _ManifestLoader, node: yaml.Node) -> str:
    return str(node.value)


for _tag in ("bool", "float", "int", "timestamp"):
    _ManifestLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", _as_written)


def parse(source: str, text: bytes | str) -> dict[str, Any]:
    match _documents(source, text, _TextLoader):
        case []:
            return {}
        case [dict() as values]:
            return values
    raise InputError(f"{source}: should be one YAML mapping, with lines of `key: value`")


def parse_manifests(source: str, text: bytes) -> list[Any]:
    return _documents(source, text, _ManifestLoader)


def read(file: Path) -> dict[str, Any]:
    try:
        return parse(str(file), file.read_bytes())
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None


def _refuse_repeated_keys(node: yaml.MappingNode) -> None:
    seen = set()
    for key in (str(key.value) for key, _ in node.value):
        if key in seen:
            raise yaml.YAMLError(f"{key}: given twice")
        seen.add(key)


def _documents(source: str, text: bytes | str, loader: Any) -> list[Any]:
    try:
        return [document for document in yaml.load_all(text, loader) if document]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{source}: line {line}: {error.problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source}: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise InputError(f"{source}: is nested too deeply") from None


def describe(errors: pydantic.ValidationError, schema: type[pydantic.BaseModel]) -> str:
    """The first error, as its key and its cause."""
    error = errors.errors()[0]
    key, cause = ".".join(map(str, error["loc"])), error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        return f"{key}: {unknown(key, schema)}"
    if error["type"] == "missing":
        return f"{key}: should be given"
    return f"{key}: {cause.removeprefix('Input ')} (got {error['input']!r})" if key else cause


def unknown(key: str, schema: type[pydantic.BaseModel]) -> str:
    close = difflib.get_close_matches(key.lower(), schema.model_fields, n=1, cutoff=0.75)
    return "no such setting" + "".join(f"; did you mean {name}?" for name in close)
