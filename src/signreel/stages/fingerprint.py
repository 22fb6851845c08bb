"""Hash a user's stage into a fingerprint, which changes with its attributes, its code and all that the code uses.

Hashing a pickle would not work. A pickle stores only the name of an imported function, and not its code. It also holds
file names, line numbers, addresses and the order of sets, which differ between runs that compute the same.
"""

import hashlib
import inspect
import io
import struct
import sys
import threading
import weakref
from argparse import Namespace
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Set
from enum import Enum
from functools import reduce
from itertools import chain
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, TypeVar

import cloudpickle
import numpy as np

from signreel.stages import user_code

_PICKLE_PROTOCOL = 4  # under protocol 5, objects may reduce to buffers instead of bytes
_LITERALS = (type(None), type(...), bool, float, complex, str, bytes)
# For objects of these types, only the attributes that the code reads are hashed.
_NAMESPACES = (ModuleType, Namespace, SimpleNamespace)
_SEES_EVERY_GLOBAL = ("globals", "eval", "exec")
_LOCKS = (type(threading.Lock()), type(threading.RLock()))
# Python and some libraries add these attributes to a class. They are not hashed, since they only repeat its other
# members, or appear as the class is used.
_BOOKKEEPING = frozenset(
    "__dict__ __weakref__ __module__ __doc__ __annotations__ __firstlineno__ __slotnames__ _abc_impl "
    "_value2member_map_ __signature__ __pydantic_core_schema__ __pydantic_validator__ __pydantic_serializer__ "
    "__pydantic_parent_namespace__ __pydantic_decorators__ __pydantic_setattr_handlers__".split()
)


class NoFingerprint(Exception):
    """The stage uses an object that cannot be hashed, so changes to that object cannot be detected."""

    def __init__(self, what: str) -> None:
        super().__init__(what)
        self.what = what
        self.name = ""  # the name of the innermost global or attribute that holds it

    def __str__(self) -> str:
        return f"{self.what} in {self.name}" if self.name else self.what


def _hashed(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _exported_by(module: str | None, name: str) -> Any:
    """Return what the module has under a dotted name, or None."""
    return reduce(lambda holder, part: getattr(holder, part, None), name.split("."), sys.modules.get(module or ""))


def _captured(function: FunctionType) -> dict[str, Any]:
    """Return the variables of enclosing functions that `function` uses, leaving out any that has no value yet."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    captured = {}
    for name, cell in cells:
        try:
            captured[name] = cell.cell_contents
        except ValueError:
            continue
    return captured


def _code_parts(code: CodeType) -> list[Any]:
    arguments = [code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags]
    return [code.co_code, code.co_exceptiontable, code.co_consts, code.co_names, code.co_varnames, arguments]


def _array_parts(array: np.ndarray) -> list[Any]:
    if array.dtype.hasobject:
        return [str(array.dtype), array.shape, array.tolist()]
    content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return [str(array.dtype), array.shape, hashlib.sha256(content.data).hexdigest()]


def _tensor_parts(tensor: Any) -> list[Any]:
    """Return a tensor's type, shape and bytes. Its pickle would hold the address of its storage."""
    plain = tensor.detach().cpu()
    if plain.is_quantized:
        plain = plain.dequantize()
    flat = plain.to_dense().resolve_conj().contiguous().reshape(-1)
    return [str(tensor.dtype), tuple(tensor.shape), flat.view(sys.modules["torch"].uint8).numpy()]


def _is_from_numba(value: Any) -> bool:
    module = str(type(value).__module__)  # Cython's metaclass has a descriptor there
    return module.startswith("numba.")


def _numba_parts(compiled: Any) -> list[Any]:
    """Return a compiled function's source and options. Its pickle has a random id, and the types it was called with."""
    builder = getattr(compiled, "gufunc_builder", compiled)
    dispatcher = getattr(compiled, "_dispatcher", builder)
    has_declared_types = getattr(compiled, "_frozen", False) or not getattr(compiled, "_can_compile", True)
    declared = None
    if has_declared_types:
        declared = getattr(compiled, "types", None) or getattr(compiled, "signatures", None)
    options = [getattr(dispatcher, name, None) for name in ("targetoptions", "signature")]
    return [compiled.__wrapped__, options, str(declared), str(getattr(dispatcher, "locals", None))]


def _reduced_parts(value: Any) -> list[Any]:
    """Return what a pickle would build `value` from."""
    reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
    reduced = reducer(value) if reducer else value.__reduce_ex__(_PICKLE_PROTOCOL)
    if isinstance(reduced, str):  # it is pickled by name, as a function under functools.cache is
        return [reduced, getattr(value, "__module__", None), getattr(value, "__wrapped__", None)]
    builder, arguments, state, items, pairs = (*reduced, None, None, None)[:5]  # the last three are optional
    return [builder, arguments, state, list(items or ()), list(pairs or ())]


def _is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _is_log(value: Any) -> bool:
    """Say whether the value is a file that is only written to, and so cannot change what a stage gives."""
    return isinstance(value, io.IOBase) and not value.closed and not value.readable()


def _is_a(kind: Any) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, kind)


# These values cannot be pickled, or their pickles differ from run to run. Each line has a test for one sort of them,
# and the function that returns the parts to hash.
_SPECIAL_CASES: list[tuple[Callable[[Any], bool], Callable[[Any], list[Any]]]] = [
    (_is_a(CodeType), _code_parts),
    (_is_a(Enum), lambda member: [member.name, member.value]),
    (_is_a(TypeVar), lambda variable: [variable.__name__]),
    (lambda value: type(value) in (np.ndarray, np.memmap), _array_parts),
    (_is_a(struct.Struct), lambda layout: [layout.format]),
    (_is_a(weakref.ref), lambda reference: [reference()]),
    (_is_log, lambda log: []),
    (_is_a(threading.local), lambda local: [vars(local)]),
    (_is_a(_LOCKS), lambda lock: []),
    (_is_tensor, _tensor_parts),
    (_is_a(np.vectorize), lambda function: [function.pyfunc, function.otypes, function.excluded, function.signature]),
    (lambda value: _is_from_numba(value) and hasattr(value, "__wrapped__"), _numba_parts),
    (
        lambda value: type(value).__module__ == "numba.stencils.stencil",
        lambda stencil: [stencil.kernel_ir.func_id.func, stencil.mode, stencil.options],
    ),
]


class _Named(dict[str, Any]):
    """Holds values under the names that the user knows them by. Their order does not affect the hash."""


class _Hasher:
    """Hashes a value from the hashes of its parts."""

    def __init__(self, stage: Any) -> None:
        self._package = type(stage).__module__.partition(".")[0]
        # The hashes are cached by `id`. Each value is stored too, so that it stays alive and its id is not reused.
        self._known: ChainMap[int, tuple[Any, str]] = ChainMap()
        self._depth = 0
        setup = inspect.unwrap(type(stage).setup)
        self._setup_globals = getattr(setup, "__globals__", None)
        self._globals_set_in_setup = user_code.globals_replaced(setup.__code__) if self._setup_globals else set()

    def hash(self, value: Any) -> str:
        """Return a text that is the same for equal values in every process. Raise NoFingerprint if there is none."""
        if type(value) in _LITERALS:
            return ascii(value)
        if type(value) is int:
            return hex(value)
        if id(value) in self._known:
            return self._known[id(value)][1]
        self._known[id(value)] = value, f"the value at depth {self._depth}"  # a placeholder, in case of a cycle
        self._depth += 1
        try:
            result = self._hash_anew(value)
        except (NoFingerprint, MemoryError):
            raise
        except Exception as error:  # an object's own code runs when it is taken apart, and may raise anything
            raise NoFingerprint(f"the {type(value).__name__}") from error
        self._depth -= 1
        self._known[id(value)] = value, result
        return result

    def _hash_anew(self, value: Any) -> str:
        kind = type(value)
        if kind in (list, tuple):
            return _hashed(kind.__name__, *map(self.hash, value))
        if kind is dict:
            return _hashed("dict", *map(self.hash, chain.from_iterable(value.items())))
        if kind is _Named:
            return self._hash_named(value)
        if isinstance(value, set | frozenset):
            return _hashed(self.hash(kind), self._hash_unordered(value), self.hash(getattr(value, "__dict__", None)))
        if isinstance(value, type):
            return _hashed("class", self.hash(self._class_parts(value)))
        return _hashed(self.hash(kind), self.hash(self._parts(value)))

    def _hash_named(self, values: Mapping[str, Any]) -> str:
        hashes = []
        for name in sorted(values):
            try:
                hashes += [name, self.hash(values[name])]
            except NoFingerprint as error:
                error.name = error.name or name
                raise
        return _hashed(*hashes)

    def _hash_unordered(self, values: Set[Any]) -> str:
        """Hash a set. Each member starts from the same cache, since the members' order differs between processes."""
        hashes = []
        known = self._known
        for value in values:
            self._known = known.new_child()
            hashes.append(self.hash(value))
        self._known = known
        return _hashed(*sorted(hashes))

    def _is_users(self, module: str | None) -> bool:
        """Say whether a module is the user's code.

        That includes the stage's own package even if it is installed, `__main__`, and code in no imported module.
        """
        if not module or module not in sys.modules or module.partition(".")[0] in (self._package, "__main__"):
            return True
        spec = user_code.find_module(module)
        return spec is not None and user_code.is_users(spec)

    def _parts(self, value: Any) -> list[Any]:
        """Return the values that together decide what `value` is or does."""
        if isinstance(value, FunctionType):
            return self._function_parts(value)
        if isinstance(value, ModuleType):
            return self._module_parts(value)
        if isinstance(value, MethodType | BuiltinFunctionType):
            return self._method_parts(value)
        for applies, parts_of in _SPECIAL_CASES:
            if applies(value):
                return parts_of(value)
        return self._object_parts(value)

    def _object_parts(self, value: Any) -> list[Any]:
        parts = _reduced_parts(value)
        if self._is_users(type(value).__module__) and isinstance(parts[0], str):
            parts.append(getattr(value, "__dict__", None))  # an object that is pickled by name omits its attributes
        return parts

    def _class_parts(self, kind: Any) -> list[Any]:
        """Return only the name of a library's class, and all the members of a user's."""
        if _is_from_numba(kind) and hasattr(kind, "class_type"):
            return [kind.__bases__, str(kind.class_type.struct)]  # a jitclass, whose base is the class as written
        is_exported = kind.__module__ == "builtins" or _exported_by(kind.__module__, kind.__qualname__) is kind
        if is_exported and not self._is_users(kind.__module__):
            return [kind.__module__, kind.__qualname__]
        members = _Named({name: member for name, member in vars(kind).items() if name not in _BOOKKEEPING})
        struct_defaults = getattr(kind, "__struct_defaults__", None)  # msgspec keeps these out of the members
        return [kind.__qualname__, type(kind), kind.__bases__, members, struct_defaults]

    def _module_parts(self, module: ModuleType) -> list[Any]:
        if not self._is_users(module.__name__):
            return [module.__name__]
        return [_Named({name: member for name, member in vars(module).items() if not _is_dunder(name)})]

    def _method_parts(self, method: Any) -> list[Any]:
        owner = method.__self__
        module = type(owner).__module__
        name = getattr(method, "__name__", "")
        # A method that a library exports is hashed by name only. For example, `random.choice` is bound to a generator
        # whose state differs in every process.
        if not self._is_users(module) and _exported_by(module, name) is method:
            return [module, name]
        return [owner, getattr(method, "__func__", name)]

    def _function_parts(self, function: FunctionType) -> list[Any]:
        """Return only the name of a library's function, and the code of a user's with all that it uses."""
        # A decorator copies the names of the function that it wraps, but not its globals or its code.
        home = function.__globals__.get("__name__")
        code = function.__code__
        defaults = [function.__defaults__, function.__kwdefaults__]
        if self._is_users(home):
            attributes = _Named(vars(function))
            captured = _Named(_captured(function))
            imported = self._imported(user_code.modules_imported(code, function.__globals__.get("__package__")))
            return [code, defaults, attributes, captured, self._globals_of(function), imported]
        is_exported = _exported_by(function.__module__, function.__qualname__) is function
        if is_exported and not self._is_users(function.__module__):
            return [function.__module__, function.__qualname__]
        if home == "functools" and hasattr(function, "registry"):  # singledispatch, whose closure has a cache too
            return [function.registry]
        return [home, code.co_qualname, defaults, _captured(function), getattr(function, "__wrapped__", None)]

    def _globals_of(self, function: FunctionType) -> _Named:
        """Return the globals that a function reads, other than those that the stage's `setup` replaces."""
        namespace = function.__globals__
        used = _Named()
        for name, *attributes in user_code.globals_read(function.__code__):
            if name not in namespace:
                if name in _SEES_EVERY_GLOBAL:
                    raise NoFingerprint(f"the call of {name}()")
                continue
            if namespace is self._setup_globals and name in self._globals_set_in_setup:
                continue
            value = namespace[name]
            for attribute in attributes:
                if not self._can_look_into(value) or attribute not in vars(value):
                    break
                name = f"{name}.{attribute}"
                value = vars(value)[attribute]
            used[name] = value
        return used

    def _can_look_into(self, value: Any) -> bool:
        if isinstance(value, ModuleType):
            return self._is_users(value.__name__)
        return type(value) in _NAMESPACES

    def _imported(self, names: Iterable[str]) -> _Named:
        """Return the code of the user's modules among `names`, and of those that they import, running none of it."""
        found = _Named()
        waiting = set(names)
        while waiting:
            name = waiting.pop()
            spec = user_code.find_module(name)
            if spec is None or not spec.has_location or name in found:
                continue
            if name.partition(".")[0] != self._package and not user_code.is_users(spec):
                continue
            code = spec.loader.get_code(name)  # type: ignore[union-attr]
            found[name] = code
            if code:
                waiting |= user_code.modules_imported(code, spec.parent)
        return found


def fingerprint(stage: Any) -> str:
    """Return a hash of what `stage` computes, which is the same in every process. Raises NoFingerprint."""
    return _Hasher(stage).hash(stage)
