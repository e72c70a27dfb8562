"""Reading checked YAML documents, and writing files whole or not at all."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pydantic
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent

from sw.errors import InputError

MAX_YAML_BYTES = 1 << 20
MAX_YAML_DEPTH = 16


class Schema(pydantic.BaseModel):
    """A part of a document. Unknown keys are refused, since they are usually typing slips."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


def later(default: object, **limits: Any) -> Any:
    """A key that is not written at its default, so that files from before it stay the same."""
    return pydantic.Field(default=default, exclude_if=lambda value: value == default, **limits)


def parse_yaml(text: bytes | str, source: object) -> Any:
    """Parses YAML without aliases, which let a small file stand for a huge one."""
    try:
        depth = 0
        for event in YAML(typ="safe", pure=True).parse(text):
            depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
            if isinstance(event, AliasEvent):
                raise InputError(f"{source}: the alias *{event.anchor} must be written out")
            if depth > MAX_YAML_DEPTH:
                raise InputError(f"{source} is nested more than {MAX_YAML_DEPTH} levels deep")
        return YAML(typ="safe", pure=True).load(text)
    except InputError:
        raise
    except (YAMLError, ValueError) as error:
        raise InputError(f"{source} is not valid YAML: {error}") from None


def read_yaml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_YAML_BYTES:
        raise InputError(f"{path} is larger than the {MAX_YAML_BYTES >> 20} MiB limit for YAML")
    document = parse_yaml(path.read_bytes(), path)
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold `key: value` lines")
    return document


def lower_keywords(part: Any, keys: set[str], inside: bool = False) -> Any:
    """Lowers the letter case of the words under `keys`, at any depth."""
    if isinstance(part, dict):
        return {key: lower_keywords(value, keys, key in keys) for key, value in part.items()}
    if isinstance(part, list):
        return [lower_keywords(value, keys, inside) for value in part]
    return part.lower() if inside and isinstance(part, str) else part


def validate[S: pydantic.BaseModel](schema: type[S], document: object, source: object) -> S:
    try:
        return schema.model_validate(document)
    except pydantic.ValidationError as error:
        faults = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:8]]
        raise InputError(f"{source}: " + "; ".join(f.lstrip(": ") for f in faults)) from None


def write_yaml(path: Path, document: object) -> None:
    yaml = YAML(typ="safe", pure=True)
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = 100
    with replacing(path) as draft:
        yaml.dump(document, draft)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft's path; the draft replaces `path` only if the block succeeds."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
