"""What a parameter is: a default with its meaning, range and choices."""

import dataclasses
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from ..errors import BovwError

T = TypeVar("T")
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class Parameter:
    """A default of type tuple is a list of texts. `live` ones may change while running."""

    default: Any
    meaning: str
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    live: bool = False

    @property
    def allowed(self) -> str:
        """Its range or choices, in words."""
        words = [f"From {self.limits[0]:g} to {self.limits[1]:g}."] if self.limits else []
        words += [f"One of {', '.join(self.choices)}."] if self.choices else []
        return " ".join(words + ["Can be set while running."] * self.live)

    def checked(self, name: str, value: Any) -> Any:
        """The value in the parameter's own type, or an error that names the parameter."""
        kind = type(self.default)
        if kind is tuple:
            texts = isinstance(value, list | tuple) and all(isinstance(v, str) for v in value)
            if not (texts and value):
                raise BovwError(f"{name} must be a list of one or more texts, not {value!r}")
            return tuple(value)
        accepted = (int, float) if kind is float else kind
        if not isinstance(value, accepted) or isinstance(value, bool) != (kind is bool):
            raise BovwError(f"{name} must be {_KINDS[kind]}, not {value!r}")
        if self.limits and not self.limits[0] <= value <= self.limits[1]:
            low, high = self.limits
            raise BovwError(f"{name} must be between {low} and {high}, not {value!r}")
        if self.choices:
            if str(value).lower() not in self.choices:
                raise BovwError(f"{name} must be one of {', '.join(self.choices)}, not {value!r}")
            return str(value).lower()
        return kind(value)


def parameter(
    default: T,
    meaning: str,
    limits: tuple[float, float] | None = None,
    *,
    choices: tuple[str, ...] = (),
    live: bool = False,
) -> T:
    """Declare a field of a section of the configuration."""
    declared = Parameter(default, meaning, limits, choices, live)
    return cast(T, dataclasses.field(default=default, metadata={"parameter": declared}))


def parameters_of(section: type) -> dict[str, Parameter]:
    """The parameters of a section, or of the whole configuration, by name."""
    return {field.name: field.metadata["parameter"] for field in dataclasses.fields(section)}
