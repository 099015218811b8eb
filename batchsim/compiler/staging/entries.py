"""Staged functions that Python, or other machine code, can call."""

import ctypes
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from llvmlite import ir

from batchsim.compiler.backend.cache import build_key
from batchsim.compiler.backend.machine import Source, address_of
from batchsim.compiler.frontend.inspection import source_digest
from batchsim.compiler.staging.flow import WORD, word
from batchsim.compiler.staging.records import kinds_of
from batchsim.compiler.staging.values import Value, builder, emitting

_PACKAGE = Path(__file__).parents[2]


class Kernel:
    """A staged function, compiled when first needed. Calling it releases the GIL.

    Its parameters are annotated as a record's fields are, and it returns an integer or nothing.
    `constants` come before those parameters, and each set of them gives other machine code.
    """

    def __init__(self, function: Callable[..., Any], *constants: str) -> None:
        self._function, self._constants = function, constants
        self._kinds = list(kinds_of(function, len(constants)).values())

    @functools.cached_property
    def entry(self) -> int:
        """The address of a C function that takes a 64-bit word for each parameter and gives one."""
        module, name = self._function.__module__, self._function.__name__
        key = build_key(module, name, self._constants, _sources(module))
        return address_of(name, key, self.source, tidy=False)

    @functools.cached_property
    def _call(self) -> Callable[..., int]:
        return ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + len(self._kinds)))(self.entry)

    def __call__(self, *arguments: Any) -> int:
        return self._call(*self.encode(*arguments))

    def encode(self, *arguments: Any) -> list[int]:
        """The words that `entry` takes."""
        return [kind.encode(each) for kind, each in zip(self._kinds, arguments, strict=True)]

    def inline(self, *arguments: Any) -> Any:
        """Emit the function's body in staged code."""
        return self._function(*self._constants, *arguments)

    def source(self, symbol: str) -> Source:
        module = ir.Module()
        function = ir.Function(module, ir.FunctionType(WORD, [WORD] * len(self._kinds)), symbol)
        with emitting(ir.IRBuilder(function.append_basic_block())):
            pairs = zip(self._kinds, function.args, strict=True)
            result = self.inline(*(kind.decode(Value(each, "int64")) for kind, each in pairs))
            builder().ret(word(0 if result is None else result).ir)
        return Source(str(module))


@functools.cache
def _sources(module: str) -> list[bytes]:
    """Staged code comes from this folder, and from the package that holds its function."""
    paths = {Path(sys.modules[module].__file__ or ""), *Path(__file__).parent.glob("*.py")}
    if module.startswith("batchsim."):
        paths.update((_PACKAGE / module.split(".")[1]).rglob("*.py"))
    return [source_digest(str(path)) for path in sorted(paths)]
