"""Compiling a function only as far as LLVM code, for its callers to take in.

Numba optimises each function and makes machine code of it, and does both again for every function
that calls it. For those that only ever run inlined, all but the last round is wasted.
"""

from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler


class InlineCompiler(compiler.Compiler):
    def compile_extra(self, func: Any) -> Any:
        self.state.library = _InlineLibrary(self.state.targetctx.codegen(), func.__qualname__)
        return super().compile_extra(func)


class _InlineLibrary(codegen.JITCodeLibrary):
    @property
    def codegen(self) -> Any:
        """With no machine code there is nowhere to put an environment, which only objects need."""
        return SimpleNamespace(set_env=lambda name, environment: None)

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        names = (variable.name for variable in self._final_module.global_variables)
        if any(name.startswith(codegen.RuntimeLinker.PREFIX) for name in names):
            super()._finalize_final_module()  # Functions that call each other do so by address.
        self._finalized = True
