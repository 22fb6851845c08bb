"""Tell a user's own code from a library's, and read from bytecode what that code refers to."""

import dis
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from itertools import takewhile
from pathlib import Path
from types import CodeType

_LOADS_GLOBAL = ("LOAD_GLOBAL", "LOAD_NAME")
_LOADS_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")


@cache
def _is_installed(file: str) -> bool:
    """Say whether `file` belongs to Python, to signreel or to a package that was installed."""
    path = Path(file).resolve()
    if {"site-packages", "dist-packages"}.intersection(path.parts):
        return True
    folders = [Path(sysconfig.get_path("stdlib")), Path(site.getusersitepackages()), Path(__file__).parents[1]]
    return any(path.is_relative_to(folder.resolve()) for folder in folders)


def is_users(spec: ModuleSpec) -> bool:
    """Say whether a module is one that the user edits, as opposed to one that they installed."""
    if spec.has_location and spec.origin:
        return not _is_installed(spec.origin)
    # This is a folder with no __init__.py, or a module that is built into Python.
    return any(not _is_installed(folder) for folder in spec.submodule_search_locations or ())


def find_module(name: str) -> ModuleSpec | None:
    """Return where the module `name` is, without importing it or the packages that hold it."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    package_name, _, _ = name.rpartition(".")
    if not package_name:
        return importlib.util.find_spec(name)
    package = find_module(package_name)
    if package is None or package.submodule_search_locations is None:
        return None
    folders = list(package.submodule_search_locations)
    # Given a dotted name, the finder would look for the package among the imported ones.
    found = PathFinder.find_spec(name.rpartition(".")[2], folders)
    if found and found.has_location:
        return importlib.util.spec_from_file_location(name, found.origin)
    if found:
        found.name = name
        found.submodule_search_locations = [str(Path(folder, name.rpartition(".")[2])) for folder in folders]
    return found


def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    """Yield `code`, and the code of the functions, classes and comprehensions in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def globals_read(code: CodeType) -> set[tuple[str, ...]]:
    """Return each global that `code` reads, with the attributes read from it, as in `("np", "fft", "rfft")`."""
    chains = set()
    for instructions in map(_instructions, _with_nested(code)):
        for position, instruction in enumerate(instructions):
            if instruction.opname in _LOADS_GLOBAL:
                attributes = takewhile(lambda each: each.opname in _LOADS_ATTRIBUTE, instructions[position + 1 :])
                chains.add((instruction.argval, *(each.argval for each in attributes)))
    return chains


def globals_replaced(code: CodeType) -> set[str]:
    """Return the globals that `code` assigns before it has read them or taken a branch."""
    read = set()
    replaced = set()
    for instruction in _instructions(code):
        if instruction.opcode in dis.hasjrel:
            break
        if instruction.opname in _LOADS_GLOBAL:
            read.add(instruction.argval)
        elif instruction.opname == "STORE_GLOBAL" and instruction.argval not in read:
            replaced.add(instruction.argval)
    return replaced


def modules_imported(code: CodeType, package: str | None) -> set[str]:
    """Return the full name of each module that the import statements in `code`, which is in `package`, may run."""
    names: set[str] = set()
    for instructions in map(_instructions, _with_nested(code)):
        for position, instruction in enumerate(instructions):
            if instruction.opname != "IMPORT_NAME":
                continue
            level = instructions[position - 2].argval
            members = instructions[position - 1].argval or ()
            if level and not package:
                continue
            parts = importlib.util.resolve_name("." * level + instruction.argval, package).split(".")
            names.update(".".join(parts[:count]) for count in range(1, len(parts) + 1))
            names.update(".".join([*parts, member]) for member in members)
    return names
