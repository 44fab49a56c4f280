"""The registry of methods. To add one, define a `Method` in a new file and list it here."""

from typing import Any

from typing_extensions import TypedDict

from app.errors import Invalid
from app.recognition import collaborative, regression, template
from app.recognition.method import Method, ParamDescription, describe_params

_ALL: list[Method[Any]] = [
    template.TEMPLATE,
    *regression.METHODS,
    collaborative.CRC,
    collaborative.PCRC,
    collaborative.MSPCRC,
]
METHODS = {method.name: method for method in _ALL}


class MethodDescription(TypedDict):
    name: str
    summary: str
    features: list[str]
    default_features: str
    max_people: int  # with the default features
    max_photos: int
    limits: dict[str, dict[str, int]]  # the same two, by features
    response_rule: bool
    params: list[ParamDescription]


def method_named(name: str) -> Method[Any]:
    """Return the method called `name`, or raise `Invalid`."""
    if name not in METHODS:
        raise Invalid("unknown_method", f"Unknown method {name!r}. Choose from: auto, {', '.join(METHODS)}.")
    return METHODS[name]


def describe() -> list[MethodDescription]:
    """Describe each method, with its limits and parameters, as JSON."""
    return [
        MethodDescription(
            name=method.name,
            summary=method.summary,
            features=list(method.limits),
            default_features=method.default_features,
            max_people=method.limits[method.default_features].people,
            max_photos=method.limits[method.default_features].photos,
            limits={
                features: {"max_people": limit.people, "max_photos": limit.photos}
                for features, limit in method.limits.items()
            },
            response_rule=method.response_rule,
            params=describe_params(method.params),
        )
        for method in METHODS.values()
    ]
