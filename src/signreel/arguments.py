"""Derive an option's Python keyword, its command-line flag and its validation from a single declaration.

A command's options are the fields of a dataclass, each annotated with an `Option`. options.py has those dataclasses:

    @dataclass(frozen=True, kw_only=True)
    class ExampleOptions(Options):
        workers: Annotated[int, Option("how many processes to use", "N", least=1)] = 1

The base class `Options` validates the values. The decorator `command` turns the fields into a function's parameters.
The function `declared` lists the options, so that the command-line parser can make a flag for each.
"""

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
    """Raise UsageError unless the `value` that was given for `option` is one of `choices`."""
    if value not in choices:
        raise UsageError(f"{option} must be one of {', '.join(choices)}, not {value!r}")


@dataclass(frozen=True)
class Option:
    """The annotation that makes a dataclass's field an option.

    A keyword-only field becomes a flag, and any other field becomes a positional argument. An option whose type is a
    sequence may be given several values.
    """

    help: str | None = None
    metavar: str | None = None
    choices: Sequence[str] = ()
    least: float | None = None  # the lowest number that is allowed
    most: float | None = None  # the highest number that is allowed; it is checked only if `least` is set too
    flag: str | None = None  # the flag, if it is not to be made from the field's name
    bare: str | None = None  # the option's value when its flag is given alone; None if the flag needs a value

    def flag_for(self, field: Field[Any]) -> str:
        """Return the option's flag. A boolean option that is on by default gets a `--no-...` flag."""
        if self.flag:
            return self.flag
        name = field.name.replace("_", "-")
        return f"--no-{name}" if field.default is True else f"--{name}"

    def check(self, flag: str, value: Any, *, is_whole: bool) -> None:
        """Raise UsageError if `value` is not among the choices or within the bounds. `is_whole` asks for an int."""
        if self.choices:
            check_choice(flag, value, self.choices)
        if self.least is None:
            return
        is_number = isinstance(value, int if is_whole else int | float)
        if is_number and value >= self.least and (self.most is None or value <= self.most):
            return
        noun = "whole number" if is_whole else "number"
        bounds = f"of at least {self.least:g}" if self.most is None else f"from {self.least:g} to {self.most:g}"
        raise UsageError(f"{flag} must be a {noun} {bounds}, not {value!r}")


def declared(options: Any) -> Iterator[tuple[Field[Any], Option, tuple[Any, ...]]]:
    """Yield each option of the dataclass `options` as its field, its Option, and the types that its value may have."""
    for field in fields(options):
        is_annotated = hasattr(field.type, "__metadata__")
        if is_annotated:
            value_type, option = get_args(field.type)
            union_members = get_args(value_type)
            yield field, option, union_members or (value_type,)


def may_repeat(types: tuple[Any, ...]) -> bool:
    """Return whether an option that takes these types may be given several values."""
    return any(get_origin(value_type) is Sequence for value_type in types)


@dataclass(frozen=True)
class Options:
    """The base of each command's options. Making an instance raises UsageError for a value that is not allowed."""

    def __post_init__(self) -> None:
        for field, option, types in declared(self):
            given = getattr(self, field.name)
            if given is None and type(None) in types:
                continue
            has_several = may_repeat(types) and isinstance(given, list | tuple)
            values = given if has_several else [given]
            for value in values:
                option.check(option.flag_for(field), value, is_whole=int in types)


def command(options: Callable[P, T]) -> Callable[[Callable[[T], R]], Callable[P, R]]:
    """Decorate a function that takes an instance of `options`, so that it takes that class's fields instead."""

    def decorate(function: Callable[[T], R]) -> Callable[P, R]:
        @functools.wraps(function)
        def call(*args: P.args, **keywords: P.kwargs) -> R:
            return function(options(*args, **keywords))

        # The annotations hold each option's whole help text, which would swamp the signature that `help` shows.
        annotated = inspect.signature(options).parameters.values()
        parameters = [parameter.replace(annotation=parameter.empty) for parameter in annotated]
        call.__signature__ = inspect.signature(function).replace(parameters=parameters)  # type: ignore[attr-defined]
        return call

    return decorate
