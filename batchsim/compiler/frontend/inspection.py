"""Questions about functions, modules and their code."""

import dis
import functools
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

# Rules' calls into these packages are not interpreted, and a kernel's key has their versions in
# place of their code. A package that is added here must be added to `cache.build_key` too.
_LIBRARIES = sys.stdlib_module_names | {"numpy", "numba", "llvmlite", "scipy", "gymnasium"}


def package_of(value: object) -> str:
    """The top package of a module, class or function. Empty if it names none."""
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return (name or "").partition(".")[0]


def is_library(value: object) -> bool:
    """Whether a module, class or function is Python's own, or from one of _LIBRARIES."""
    package = package_of(value)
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
    """The globals that `code` reads, also in the functions nested in it."""
    return [
        instruction.argval
        for part in code_objects(code)
        for instruction in dis.get_instructions(part)
        if instruction.opname == "LOAD_GLOBAL"
    ]
