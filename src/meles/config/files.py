"""Reads and validates one settings file, forgiving the spelling of its names, and merges two."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin

import msgspec

from meles.core.errors import ToolError, UsageError
from meles.core.messages import Json
from meles.core.settings import Settings, find_mode
from meles.core.text import closest
from meles.workspace.files import read_text

MAX_SETTINGS_BYTES = 2**20
LISTS_THAT_REPLACE = {"allowedTools"}
REPEATED_KEY = "is given twice, and one would be lost. Merge the two."


def read_json(path: Path) -> Json:
    """Return the JSON object in a file. A missing or empty file holds no settings."""
    try:
        return parse_json(read_text(path, MAX_SETTINGS_BYTES), str(path))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ToolError) as error:
        raise UsageError(f"Cannot read settings: {error}") from None


def parse_json(text: str, source: str) -> Json:
    """Return the JSON object in `text`. Errors name `source` as the place where the text came from."""
    if not text.strip():
        return {}
    try:
        value = json.loads(text, object_pairs_hook=_refuse_repeated_keys)
    except json.JSONDecodeError as error:
        raise UsageError(
            f"{source}, line {error.lineno}, column {error.colno}: {error.msg}. "
            "JSON takes no comments, trailing commas or single quotes."
        ) from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{source}: {error}") from None
    if not isinstance(value, dict):
        raise UsageError(f"{source} must hold a JSON object.")
    return value


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> Json:
    for key, times in Counter(key for key, _ in pairs).items():
        if times > 1:
            raise ValueError(f"{key!r} {REPEATED_KEY}")
    return dict(pairs)


def validate_layer(layer: Json, source: str, warnings: list[str]) -> Json:
    """Return the layer with standard spellings and without unknown keys. Raise `UsageError` for a bad value."""
    if not layer:
        return {}
    normalized: Json = _Normalizer(source, warnings).normalize(layer, Settings, ())
    try:
        settings = msgspec.convert(normalized, Settings, strict=False)
        find_mode(settings.permissions.default_mode)
    except (msgspec.ValidationError, UsageError) as error:
        problem, _, place = str(error).partition(" - at `$.")
        if place:
            raise UsageError(f"{source}: bad `{place}. {problem}.") from None  # msgspec closes the backtick
        raise UsageError(f"{source}: {problem}") from None
    return normalized


class _Normalizer(msgspec.Struct):
    """Walks a layer beside the types of `Settings`, and gives keys and fixed choices their standard spelling."""

    source: str
    warnings: list[str]

    def normalize(self, value: Any, expected: Any, path: tuple[str, ...]) -> Any:
        choices = _literal_choices(expected)
        if choices:
            return self._normalize_choice(value, choices, path)
        if not isinstance(value, dict):
            return value
        if get_origin(expected) is dict:
            _, item_type = get_args(expected)
            return {key: self.normalize(item, item_type, (*path, key)) for key, item in value.items()}
        if hasattr(expected, "__struct_fields__"):
            return self._normalize_struct(value, expected, path)
        return value

    def _normalize_choice(self, value: Any, choices: dict[str, Any], path: tuple[str, ...]) -> Any:
        spelling = str(value).strip().lower()
        if spelling not in choices:
            key = ".".join(path)
            raise UsageError(f"{self.source}: `{key}` cannot be {value!r}. Choose from {', '.join(choices)}.")
        return choices[spelling]

    def _normalize_struct(self, value: Json, struct: Any, path: tuple[str, ...]) -> Json:
        field_types = dict(zip(struct.__struct_encode_fields__, struct.__annotations__.values(), strict=True))
        names = {name.lower(): name for name in field_types}
        normalized: Json = {}
        for key, item in value.items():
            name = names.get(fold(key))
            if name is None:
                self._warn_of_unknown_key(key, names)
            elif name in normalized:
                raise UsageError(f"{self.source}: {name!r} {REPEATED_KEY}")
            elif item is not None:
                normalized[name] = self.normalize(item, field_types[name], (*path, name))
        return normalized

    def _warn_of_unknown_key(self, key: str, names: dict[str, str]) -> None:
        if key == "$schema":  # editors read it
            return
        warning = f"{self.source}: the unknown setting {key!r} is ignored."
        for similar in closest(fold(key), names):
            warning += f" Did you mean {names[similar]!r}?"
        self.warnings.append(warning)


def fold(key: str) -> str:
    """Return the key in lower case and without separators, so that `max_steps` matches `maxSteps`."""
    return re.sub(r"[-_ ]", "", key.lower())


def _literal_choices(expected: Any) -> dict[str, Any]:
    """Return the values that a `Literal` type allows, by their lower-case spelling. Other types have none."""
    members = get_args(expected) if get_origin(expected) is Union else [expected]
    choices = {}
    for member in members:
        if get_origin(member) is Literal:
            for choice in get_args(member):
                choices[str(choice).lower()] = choice
    return choices


def merge(lower: Json, upper: Json) -> Json:
    """Return `lower` overridden by `upper`. Objects merge, and lists add up."""
    merged = dict(lower)
    for key, new in upper.items():
        old = merged.get(key)
        if key == "mcpServers":  # an entry is replaced whole, so that no header follows a changed URL
            merged[key] = (old or {}) | new
        elif isinstance(old, dict) and isinstance(new, dict):
            merged[key] = merge(old, new)
        elif isinstance(old, list) and isinstance(new, list) and key not in LISTS_THAT_REPLACE:
            merged[key] = old + [item for item in new if item not in old]
        else:
            merged[key] = new
    return merged
