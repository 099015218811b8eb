"""From LLVM's text to the address of machine code, through the disk cache."""

import functools
import pickle
import platform
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from llvmlite import binding as llvm
from numba.core.registry import cpu_target

from batchsim.compiler.backend import cache
from batchsim.compiler.backend.compiler import compiling
from batchsim.compiler.frontend.inspection import fingerprint

_addresses: dict[str, int] = {}


class Source(NamedTuple):
    text: str
    linked: Sequence[Any] = ()
    """Modules from Numba, whose functions the text calls."""
    is_keyed: bool = True
    """False if the text depends on something that its key leaves out. It is then not kept."""


def address_of(name: str, key: str, source: Callable[[str], Source], tidy: bool = True) -> int:
    """The function that `source(symbol)` defines as `symbol`. `key` comes from `build_key`.

    Code that is already as it should run can skip LLVM's optimiser, with `tidy=False`.
    """
    with compiling():
        if key in _addresses:
            return _addresses[key]
        codegen, symbol = _codegen(), f"batchsim_{name}_{key}"
        path = cache.path_of(name, fingerprint(key, codegen.magic_tuple()))
        if stored := cache.read(path):
            needed, code = pickle.loads(stored)
            return _addresses.setdefault(key, _load(symbol, needed, code))
        made = source(symbol)
        module = optimised(made, symbol) if tidy else _in_registers(made.text)
        if not made.is_keyed:  # A key and a symbol of its own, which no other build can find.
            suffix = f"_{len(_addresses)}"
            module.get_function(symbol).name = symbol + suffix
            key, symbol, path = key + suffix, symbol + suffix, None
        needed, code = cache.symbols_needed(module), codegen._tm.emit_object(module)
        cache.write(path, pickle.dumps((needed, code)))
        return _addresses.setdefault(key, _load(symbol, needed, code))


def optimised(source: Source, symbol: str) -> Any:
    module = _parsed(source.text)
    for other in source.linked:
        module.link_in(other, preserve=True)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol and not value.name.startswith("llvm."):
            value.linkage = "internal"
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = True
    passes = llvm.create_pass_builder(_codegen()._tm, options)
    passes.getModulePassManager().run(module, passes)
    return module


def _in_registers(text: str) -> Any:
    """With its variables moved off the stack, and each loop's test at its end."""
    module, passes = _parsed(text), llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.add_simplify_cfg_pass()
    options = llvm.create_pipeline_tuning_options()
    passes.run(module, llvm.create_pass_builder(_codegen()._tm, options))
    return module


def assembly(source: Source, symbol: str) -> str:
    return _codegen()._tm.emit_assembly(optimised(source, symbol))


@functools.cache
def has_fma() -> bool:
    """Whether the processor that is compiled for multiplies and adds in one instruction."""
    return not _is_x86() or _has("fma")


def vector_registers() -> tuple[int, int]:
    """How many the processor that is compiled for has, and the bytes in each."""
    if not _is_x86():
        return 32, 16
    return (32, 64) if _has("avx512f") else (16, 32) if _has("avx") else (16, 16)


def _is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def _has(feature: str) -> bool:
    return f"+{feature}" in _codegen().magic_tuple()[2].split(",")


def _codegen() -> Any:
    return cpu_target.target_context.codegen()


def _parsed(text: str) -> Any:
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = llvm.get_process_triple(), str(_codegen().target_data)
    module.verify()
    return module


def _load(symbol: str, needed: list[str], code: bytes) -> int:
    cache.provide(
        [name for name in needed if "NRT" in name or "numba" in name], cpu_target.target_context
    )
    engine = _codegen()._engine._ee
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine.get_function_address(symbol)
