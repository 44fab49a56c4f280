"""Parameters are frozen dataclasses whose annotations both document and validate them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from typing_extensions import TypedDict

from app.errors import Invalid

P = TypeVar("P")

_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}


@dataclass(frozen=True)
class About:
    """A parameter's description and, for a number, its inclusive range."""

    description: str
    low: float = 0
    high: float = 0


class ParamDescription(TypedDict):
    name: str
    type: str
    default: bool | int | float | str | None
    description: str


@dataclass(frozen=True)
class _Param:
    kind: type
    choices: tuple[str, ...]
    optional: bool
    about: About

    @property
    def expected(self) -> str:
        if self.choices:
            return " or ".join(map(json.dumps, self.choices))
        if self.kind is bool:
            return "true or false"
        return f"{'an integer' if self.kind is int else 'a number'} from {self.about.low:g} to {self.about.high:g}"

    def admits(self, value: Any) -> bool:
        if value is None:
            return self.optional
        if self.choices:
            return value in self.choices
        if self.kind is bool:
            return isinstance(value, bool)
        return type(value) in (int, self.kind) and self.about.low <= value <= self.about.high


def parse_params(schema: type[P], given: Mapping[str, Any]) -> P:
    """Build the dataclass `schema` from a caller's JSON, with defaults for the rest. Raise `Invalid` on a bad value."""
    params = _params_of(schema)
    for name, value in given.items():
        if name not in params:
            raise Invalid("invalid_params", f"Unknown parameter {name!r}. Choose from: {', '.join(params)}.")
        if not params[name].admits(value):
            raise Invalid("invalid_params", f"Parameter {name!r} must be {params[name].expected}.")
    return schema(**given)


def describe_params(schema: type) -> list[ParamDescription]:
    """Describe each field of the dataclass `schema`, as JSON."""
    return [
        ParamDescription(
            name=name,
            type=_JSON_TYPES[param.kind],
            default=getattr(schema, name),
            description=f"{param.about.description} Takes {param.expected}.",
        )
        for name, param in _params_of(schema).items()
    ]


def _params_of(schema: type) -> dict[str, _Param]:
    return {name: _param(*get_args(hint)) for name, hint in get_type_hints(schema, include_extras=True).items()}


def _param(hint: Any, about: About) -> _Param:
    if get_origin(hint) is Literal:
        return _Param(str, get_args(hint), False, about)
    kind, *rest = get_args(hint) or (hint,)
    return _Param(kind, (), type(None) in rest, about)
