"""Makes a Python function's signature, its checks and its command line from one dataclass. options.py has those."""

import functools
import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import Field, dataclass, fields
from typing import Any, ParamSpec, TypeVar, get_args, get_origin

from signreel.errors import UsageError

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")


def check_choice(option: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise UsageError(f"{option} must be one of {', '.join(choices)}, not {value!r}")


@dataclass(frozen=True)
class Option:
    """Annotates a field. One that is not keyword-only is a positional argument, and one of a list type may repeat."""

    help: str | None = None
    metavar: str | None = None
    choices: Sequence[str] = ()
    least: float | None = None
    most: float | None = None
    flag: str | None = None  # if it is not the field's name
    bare: str | None = None  # the value of the flag alone, if that is allowed

    def flag_for(self, field: Field[Any]) -> str:
        return self.flag or "--" + "no-" * (field.default is True) + field.name.replace("_", "-")

    def check(self, flag: str, value: Any, *, is_whole: bool) -> None:
        if self.choices:
            check_choice(flag, value, self.choices)
        if self.least is None:
            return
        is_number = isinstance(value, int if is_whole else int | float)
        if not (is_number and value >= self.least and (self.most is None or value <= self.most)):
            bounds = f"of at least {self.least:g}" if self.most is None else f"from {self.least:g} to {self.most:g}"
            raise UsageError(f"{flag} must be a {'whole ' * is_whole}number {bounds}, not {value!r}")


def declared(options: Any) -> Iterator[tuple[Field[Any], Option, tuple[Any, ...]]]:
    """Each field that has an Option, with that and the types that it takes."""
    for field in fields(options):
        if hasattr(field.type, "__metadata__"):
            kind, option = get_args(field.type)
            yield field, option, get_args(kind) or (kind,)


def may_repeat(types: tuple[Any, ...]) -> bool:
    """Return whether an option that takes these types may be given several values."""
    return any(get_origin(each) is Sequence for each in types)


@dataclass(frozen=True)
class Options:
    def __post_init__(self) -> None:
        for field, option, types in declared(self):
            value = getattr(self, field.name)
            if value is None and type(None) in types:
                continue
            has_several = may_repeat(types) and isinstance(value, list | tuple)
            for each in value if has_several else [value]:
                option.check(option.flag_for(field), each, is_whole=int in types)


def command(options: Callable[P, T]) -> Callable[[Callable[[T], R]], Callable[P, R]]:
    """Turns a function of one Options into a function of its fields."""

    def decorate(function: Callable[[T], R]) -> Callable[P, R]:
        @functools.wraps(function)
        def call(*args: P.args, **keywords: P.kwargs) -> R:
            return function(options(*args, **keywords))

        plain = (each.replace(annotation=each.empty) for each in inspect.signature(options).parameters.values())
        call.__signature__ = inspect.signature(function).replace(parameters=list(plain))  # type: ignore[attr-defined]
        return call

    return decorate
