"""Which members of a library its version settles, and which of the rest are constants."""

import dataclasses
import enum
import sys
from dataclasses import MISSING
from types import EllipsisType, ModuleType, NoneType

import numpy as np

from batchsim.compiler.frontend.inspection import is_fixed, package_of
from batchsim.compiler.values.composites import Unusable

ATOMS = frozenset({bool, int, float, complex, str, bytes, range, NoneType, EllipsisType})
# The data in these packages, such as `np.r_`, is set by their version. Of any other library's, only
# numbers and strings are constants: the rest may belong to the process, as `sys.argv` does.
_WITH_CONSTANT_DATA = {"math", "cmath", "string", "numpy", "scipy"}
_CONSTANTS_OF_SYS = {"float_info", "int_info", "version_info"}
OF_THE_PROCESS = "{} may change as the process runs: read it once, before the env is made"


def is_set_by_version(owner: ModuleType | type, name: str, member: object) -> bool:
    """Whether a library's member is one of its own parts, rather than data that could be set."""
    if member is NotImplemented or member is ... or member is MISSING:
        return member is not MISSING or owner is dataclasses
    if isinstance(member, ModuleType | enum.Enum) or callable(member):
        return is_fixed(member)
    if owner is sys:
        return name in _CONSTANTS_OF_SYS
    is_part = package_of(type(member)) == package_of(owner) and not isinstance(member, np.ndarray)
    return is_part and package_of(owner) in _WITH_CONSTANT_DATA and not np.isscalar(member)


def is_renamed(member: object, name: str) -> bool:
    """Whether a library's function is held under another name than its own."""
    return callable(member) and getattr(member, "__name__", name) != name


def usable(owner: ModuleType | type, name: str, member: object) -> object:
    """A library's member, or an Unusable if it may be part of the state of the process."""
    items = member if type(member) is tuple else (member,)
    is_constant = all(type(item) in ATOMS for item in items) or callable(member)
    if is_constant or package_of(owner) in _WITH_CONSTANT_DATA:
        return member
    return Unusable(OF_THE_PROCESS.format(f"{owner.__name__}.{name}"))
