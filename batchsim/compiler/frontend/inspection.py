"""A digest of what compiling one of batchsim's own functions would freeze into its machine code.

Numba's own cache looks only at the function's file, so an edited helper or constant in another
file leaves stale code. This walks the bytecode instead. A task's rules have `rules.scope`.
"""

import dis
import enum
import functools
import hashlib
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_LIBRARIES = sys.stdlib_module_names | {"numpy", "numba", "llvmlite", "scipy", "gymnasium"}
_PLAIN = (bool, int, float, complex, str, bytes, type(None), np.generic, np.dtype, enum.Enum)


def fingerprint(*values: object) -> str:
    digest = hashlib.sha256()
    for part in _parts(values, (), {}):
        digest.update(len(part).to_bytes(8, "little") + part)
    return digest.hexdigest()[:32]


def is_library(value: object) -> bool:
    """Whether a module or function belongs to Python or to a library that Numba already knows."""
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    package = (name or "").partition(".")[0]
    if package not in _LIBRARIES or package == "__main__":
        return False
    # A user's file may share a name with a standard module, such as code.py or test.py.
    source = getattr(sys.modules.get(package), "__file__", None)
    standard = str(Path(inspect.__file__).parent)
    return source is None or package not in sys.stdlib_module_names or source.startswith(standard)


def code_objects(code: CodeType) -> Iterator[CodeType]:
    """`code` and that of the functions and comprehensions nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_objects(constant)


def names_used(code: CodeType) -> tuple[str, ...]:
    """Every global and attribute name in `code`."""
    return tuple(dict.fromkeys(name for part in code_objects(code) for name in part.co_names))


def globals_used(function: FunctionType) -> dict[str, Any]:
    names = global_names(function.__code__)
    return {name: function.__globals__[name] for name in names if name in function.__globals__}


@functools.lru_cache(maxsize=1024)
def global_names(code: CodeType) -> list[str]:
    return [
        instruction.argval
        for part in code_objects(code)
        for instruction in dis.get_instructions(part)
        if instruction.opname == "LOAD_GLOBAL"
    ]


def _parts(value: Any, names: tuple[str, ...], seen: dict[object, Any]) -> Iterator[bytes]:
    """The bytes that stand for `value`. Of a module or class, only `names` can be reached."""
    yield type(value).__qualname__.encode()
    if isinstance(value, _PLAIN) or hasattr(type(value), "holds_only_plain_values"):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}".encode() + value.tobytes()
    elif isinstance(value, tuple | list):
        yield f"{len(value)}{getattr(value, '_fields', '')}".encode()
        for item in value:
            yield from _parts(item, names, seen)
    elif isinstance(value, dict):
        yield from _parts(list(value.items()), names, seen)
    elif isinstance(value, set | frozenset):
        yield repr(sorted(map(repr, value))).encode()
    elif isinstance(value, CodeType):
        yield value.co_code + value.co_exceptiontable
        yield from _parts((value.co_consts, value.co_names, value.co_varnames), names, seen)
    elif (key := id(value) if isinstance(value, FunctionType) else (id(value), names)) in seen:
        yield str(seen[key][0]).encode()
    else:
        seen[key] = (len(seen), value)  # Holding the value keeps its id from being reused.
        yield from _object_parts(value, names, seen)


def _object_parts(value: Any, names: tuple[str, ...], seen: dict[object, Any]) -> Iterator[bytes]:
    if isinstance(value, FunctionType | ModuleType | type) and is_library(value):
        yield f"{getattr(value, '__module__', '')}.{value.__name__}".encode()
    elif isinstance(value, FunctionType):
        yield source_digest(value.__code__.co_filename)  # Overloads beside it count too.
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        reached = (value.__code__, value.__defaults__, cells, globals_used(value))
        yield from _parts(reached, names_used(value.__code__), seen)
    elif isinstance(value, ModuleType | type):
        owners = value.__mro__[-2::-1] if isinstance(value, type) else [value]
        members = {n: vars(owner)[n] for owner in owners for n in names if n in vars(owner)}
        fields = (getattr(value, "_fields", None), getattr(value, "_field_defaults", None))
        yield from _parts((members, fields), names, seen)
    elif (wrapped := _wrapped_function(value)) is not None:
        yield from _parts((wrapped, getattr(value, "targetoptions", None)), names, seen)
    else:
        yield str(getattr(value, "__name__", None) or getattr(value, "name", "")).encode()


def _wrapped_function(value: Any) -> Any:
    """The Python function inside a Numba dispatcher, intrinsic or ufunc, or a static method."""
    holder = getattr(value, "_dispatcher", value)
    found = (getattr(holder, name, None) for name in ("py_func", "_defn", "__func__"))
    return next((function for function in found if function is not None), None)


@functools.cache
def source_digest(path: str) -> bytes:
    try:
        return hashlib.sha256(Path(path).read_bytes()).digest()
    except OSError:  # Shipped without sources: the version, also in the key, stands in.
        return b""
