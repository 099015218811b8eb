"""From LLVM's text to the address of machine code, through the disk cache."""

import functools
import platform
import re
from collections.abc import Callable, Sequence
from time import thread_time
from typing import Any, NamedTuple

from llvmlite import binding as llvm
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from batchsim.compiler import dump
from batchsim.compiler.backend import cache
from batchsim.compiler.backend.lock import compiling
from batchsim.compiler.backend.objects import undefined_symbols

_addresses: dict[str, int] = {}
_loaded: set[str] = set()
# The instructions vmovmskps, vmovmskpd and vpmovmskb, with either of their prefixes.
_MOVES_SIGNS = re.compile(
    rb"(\xc5|\xc4[\x01\x21\x41\x61\x81\xa1\xc1\xe1])[\x78\x79\x7c\x7d\xf8\xf9\xfc\xfd]"
    rb"[\x50\xd7][\xc0-\xff]"
)

if llvm.llvm_version_info >= (22,):
    # This part of its SLP vectoriser fails an assertion on some valid code, which ends the process.
    llvm.set_option("batchsim", "-slp-copyable-elements=false")


class Source(NamedTuple):
    text: str
    linked: Sequence[Any] = ()
    """Modules from Numba, whose functions the text calls."""
    is_keyed: bool = True
    """False if the text depends on something that its key leaves out. It is then not kept."""


def address_of(
    name: str,
    key: str,
    source: Callable[[str], Source],
    optimise: bool = True,
    check: Callable[[int, float], None] | None = None,
) -> int:
    """The function that `source(symbol)` defines as `symbol`. `key` comes from `build_key`.

    Code that is already as it should run can skip LLVM's optimiser, with `optimise=False`.
    New code is kept only if `check(its address, the seconds that it took)` does not raise.
    """
    with compiling():
        if key in _addresses:
            return _addresses[key]
        symbol = f"batchsim_{name}_{key}"
        path = cache.path_of(name, cache.build_key(key, _codegen().magic_tuple()))
        if not dump.chosen() and (code := cache.read(path)):
            return _addresses.setdefault(key, _load(symbol, code))
        began = thread_time()
        made = source(symbol)
        dump.show("llvm", name, lambda: made.text)
        module = optimised(made, symbol) if optimise else _in_registers(made.text)
        dump.show("optimised", name, lambda: str(module))
        dump.show("assembly", name, lambda: _codegen()._tm.emit_assembly(module.clone()))
        if not made.is_keyed or symbol in _loaded:  # The latter if its check has failed before.
            unique = f"{symbol}_{len(_loaded)}"  # No other process would look for it in the cache.
            module.get_function(symbol).name = unique
            symbol, path = unique, None
        address = _load(symbol, code := _object_code(module))
        if check:
            check(address, thread_time() - began)
        cache.write(path, code)
        if made.is_keyed:
            _addresses[key] = address
        return address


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


def _object_code(module: Any) -> bytes:
    """With AVX-512, LLVM 22 may write one of `_MOVES_SIGNS` that reads the wrong register.

    They are rare there. Code that has one is made again, without AVX-512's narrow forms.
    """
    if llvm.llvm_version_info < (22,) or not (_is_x86() and _has("avx512vl")):
        return _codegen()._tm.emit_object(module)
    code = _codegen()._tm.emit_object(module.clone())
    if not _MOVES_SIGNS.search(code):
        return code
    options: dict[str, Any] = {}
    _codegen()._customize_tm_options(options)
    options["features"] += ",-avx512vl"
    target = llvm.Target.from_triple(module.triple)
    return target.create_target_machine(**options).emit_object(module)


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
    """For tests of which instructions a kernel uses."""
    return _codegen()._tm.emit_assembly(optimised(source, symbol))


@functools.cache
def has_fma() -> bool:
    """Whether the processor that is compiled for multiplies and adds in one instruction."""
    return not _is_x86() or _has("fma")


@functools.cache
def has_avx2() -> bool:
    return _is_x86() and _has("avx2")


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


def _load(symbol: str, code: bytes) -> int:
    """LLVM would abort the process on a symbol that it cannot find, so each is found first."""
    if missing := [name for name in undefined_symbols(code) if not _provide(name)]:
        raise OSError(
            f"compiled code needs {', '.join(missing)}, which this system's libraries lack. "
            "With compiled=False a task runs as plain Python."
        )
    engine = _codegen()._engine._ee
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _loaded.add(symbol)
    return engine.get_function_address(symbol)


def _provide(name: str) -> bool:
    """Let LLVM find the symbol `name`, if the process has it or Numba can define it."""
    if llvm.address_of_symbol(name):
        return True
    if address := llvm.address_of_symbol(f"_{name}"):  # Windows has `_hypotf`, and no `hypotf`.
        llvm.add_symbol(name, address)
        return True
    # Loading all of Numba takes as long as importing it, so that is the last resort.
    context, engine = cpu_target.target_context, _codegen()._engine._ee
    rtsys.initialize(context) if name.startswith("NRT_") else context.refresh()
    return bool(llvm.address_of_symbol(name) or engine.get_function_address(name))
