"""The names that a prototype's methods mention, found without compiling them."""

from types import FunctionType
from typing import Any

from batchsim.compiler.frontend.inspection import globals_used, is_library, names_used
from batchsim.compiler.lasting.prototype import Prototype


def names_reached(prototype: Prototype, *methods: str) -> frozenset[str]:
    """All that methods of these names may mention, also by way of others that they mention."""
    kinds = (
        x for x in (*prototype.graph.by_class, *prototype.scope.originals) if isinstance(x, type)
    )
    bases = {base for kind in kinds for base in kind.__mro__ if not is_library(base)}
    names, functions = set(methods), set()
    waiting: list[Any] = list(methods)
    for each in waiting:
        if isinstance(each, str):
            members = (vars(base).get(each) for base in bases)
            waiting += [getattr(x, "fget", None) or getattr(x, "__func__", x) for x in members]
        elif isinstance(each, FunctionType) and not is_library(each) and each not in functions:
            functions.add(each)
            waiting += [x for x in globals_used(each).values() if isinstance(x, FunctionType)]
            waiting += (new := set(names_used(each.__code__)) - names)
            names |= new
    return frozenset(names)
