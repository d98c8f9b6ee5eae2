"""JSON and YAML, read within limits and with no key silently lost."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from convlab._support.errors import ConvLabError
from convlab._support.files import read_text

MOST_VALUES = 1_000_000  # in JSON, or in YAML with every alias written out
DEEPEST_NESTING = 32


def read_document(path: Path) -> Any:
    """The lists, dicts and values in a JSON, JSON Lines or YAML file."""
    text, suffix = read_text(path), path.suffix.lower()
    if suffix not in (".json", ".jsonl"):
        return read_yaml(text)
    if sum(map(text.count, ",{")) > MOST_VALUES:
        raise ConvLabError(f"the JSON is over the limit of {MOST_VALUES:,} values; split it")
    with _parsing():
        if suffix == ".json":
            return _json(text)
        lines = enumerate(text.split("\n"), 1)
        return [_json(line, number) for number, line in lines if line.strip()]


def read_yaml(text: str) -> Any:
    with _parsing():
        _require_modest(text)
        return yaml.load(text, _Loader)


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except ConvLabError:
        raise
    except (yaml.YAMLError, ValueError) as error:
        problem = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise ConvLabError(f"the file cannot be parsed: {problem}; correct it") from None


def _json(text: str, first_line: int = 1) -> Any:
    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        values = dict(pairs)
        if len(values) < len(pairs):
            _refuse_repeats((key for key, _ in pairs), "one object")
        return values

    try:
        return json.loads(text, object_pairs_hook=mapping)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise ConvLabError(f"{place} is not valid JSON: {error.msg}; correct it") from None
    except RecursionError:
        raise ConvLabError("the JSON is nested too deeply; flatten it") from None


# The C loader is ten times as quick, but a browser has none.
class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """PyYAML keeps the last of two equal keys without a word; this refuses them."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = (key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        _refuse_repeats(keys, f"the block at line {node.start_mark.line + 1}")
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    """Quotes the text that `_Loader` would take for a number."""


# By YAML 1.1, which PyYAML follows, 1e-3 would be text.
for _side in (_Loader, _Dumper):
    _side.add_implicit_resolver(
        "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), "-+0123456789"
    )


def as_yaml(document: Any) -> bytes:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, default_flow_style=None).encode()


def _refuse_repeats(keys: Iterable[str], place: str) -> None:
    for key, count in Counter(keys).items():
        if count > 1:
            raise ConvLabError(f"the key {key!r} appears {count} times in {place}; keep one")


def _require_modest(text: str) -> None:
    """Count before building: a few lines of aliases can stand for billions of values."""
    count = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            sizes[event.anchor] = MOST_VALUES  # an alias to it from inside would never end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = count - start
            continue
        count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if count > MOST_VALUES or len(opened) > DEEPEST_NESTING:
            raise ConvLabError(
                f"the YAML is over the limit of {MOST_VALUES:,} values or {DEEPEST_NESTING} "
                "levels, counting what aliases repeat; split it"
            )
