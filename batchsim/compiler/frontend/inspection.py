"""Questions about functions, modules and their code."""

import dis
import functools
import inspect
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from batchsim.compiler import marks

# Calls into these packages are not interpreted, and a kernel's key has their versions in place of
# their code. `cache.build_key` has those of the packages for which there are overloads.
_WITH_OVERLOADS = {"numpy", "numba", "llvmlite", "scipy", "pandas", "pygame"}
# These draw, log, or do their work in other languages.
_OPAQUE_NAMES = """Box2D IPython OpenGL PIL casadi cv2 imageio jax jaxlib loguru matplotlib moviepy
    mpl_toolkits mujoco plotly pybullet pyglet rich seaborn shapely skimage sklearn sympy tensorflow
    torch tqdm wandb"""
_OPAQUE = set(_OPAQUE_NAMES.split())
_LIBRARIES = sys.stdlib_module_names | _WITH_OVERLOADS | _OPAQUE
_PLAIN_MODULES = {"pygame.sprite"}  # Users derive classes from these, so they are interpreted.
_LOAD_GLOBAL = dis.opmap["LOAD_GLOBAL"]
_STANDARD = str(Path(inspect.__file__).parent)


def module_of(value: object) -> str:
    """The name of a module, or of that of a class or function. Empty if it names none."""
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return name if isinstance(name, str) else ""


def package_of(value: object) -> str:
    return module_of(value).partition(".")[0]


def is_library(value: object) -> bool:
    """Whether a module, class or function is Python's own, or from one of _LIBRARIES."""
    if isinstance(value, type) and value.__module__ == "types":  # Perhaps by `make_dataclass`.
        return value in vars(types).values()
    # `functools.wraps` gives a user's function the module of a library's.
    home = "builtins"
    if isinstance(value, FunctionType) and hasattr(value, "__wrapped__"):
        home = str(value.__globals__.get("__name__"))
    elif not isinstance(value, type | ModuleType) and "__wrapped__" in getattr(
        value, "__dict__", ()
    ):
        home = type(value).__module__
    return _is_library_module(module_of(value)) and _is_library_module(home)


def _is_library_module(name: str) -> bool:
    package = name.partition(".")[0]
    if package not in _LIBRARIES or package == "__main__" or name in _PLAIN_MODULES:
        return False
    # A user's file may share a name with a standard module, such as code.py or test.py.
    source = getattr(sys.modules.get(package), "__file__", None)
    if source and package in _OPAQUE:
        return source.endswith("__init__.py") or "-packages" in source
    return source is None or package not in sys.stdlib_module_names or source.startswith(_STANDARD)


def is_opaque(value: object) -> bool:
    """Whether a module, class or function is from a library for which nothing is compiled."""
    return package_of(value) in _OPAQUE and is_library(value)


def is_fixed(value: object) -> bool:
    """Whether it is a library's or batchsim's own machinery, which the digest need not cover."""
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    if isinstance(value, FunctionType):
        if value.__code__.co_filename.startswith("<string"):  # As `dataclass` writes for a user.
            return False
        is_internal = str(name).startswith("batchsim.") and not marks.is_users(value.__code__)
        return is_internal or is_library(value)
    is_ours = str(name).startswith(("batchsim.engine", "batchsim.compiler"))
    is_in_c = inspect.isbuiltin(value) or inspect.ismethoddescriptor(value)
    is_builtin = is_in_c or isinstance(value, np.ufunc)
    return value is not SimpleNamespace and (is_ours or is_builtin or is_library(value))


def variable_key(owner: object, name: str) -> tuple[int, str]:
    """A module is known by its dict, which is all that its functions have of it."""
    return id(vars(owner) if isinstance(owner, ModuleType) else owner), name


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
    names, extended = [], 0
    for part in code_objects(code):  # `dis` would take most of a warm start's time.
        for opcode, arg in zip(part.co_code[::2], part.co_code[1::2], strict=True):
            if opcode == _LOAD_GLOBAL:
                names.append(part.co_names[(extended | arg) >> 1])
            extended = (extended | arg) << 8 if opcode == dis.EXTENDED_ARG else 0
    return names
