"""From the IR to machine code: its operations, what is printed, and symbols that are missing."""

import re

import numpy as np
import pytest
from llvmlite import binding
from processes import run_python
from tasks.cells import toy

import batchsim
from batchsim.compiler import dump
from batchsim.compiler.backend import llvm
from batchsim.compiler.backend.objects import undefined_symbols
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.staging import Int, Kernel
from batchsim.compiler.staging.calls import call_c


def test_every_operation_within_a_block_can_be_written():
    unwritten = {op for op in Op if not hasattr(llvm._FunctionWriter, f"_{op}")}
    assert unwritten == {Op.CONSTANT, Op.PARAMETER, Op.PHI, Op.FUNCTION, Op.GLOBAL}


def dumped(stages, gain, monkeypatch, capsys):
    """Each gain makes a kernel that this process has not loaded yet."""
    monkeypatch.setenv("BATCHSIM_DUMP", stages)
    env = batchsim.make(toy(f"state.x = state.x * {gain} + math.sin(state.x)  # !"))
    env.reset(seed=0)
    printed = capsys.readouterr()
    assert printed.out == ""
    return printed.err


def test_one_variable_prints_every_stage_even_with_a_warm_cache(monkeypatch, capsys):
    text = dumped("all", 1.25, monkeypatch, capsys)
    assert {*re.findall(r"^=== (\w+): ", text, re.M)} == {*dump.STAGES}
    assert re.search(r"# <cell>, line \d+\n(.* = load .*\n)+.* = binary fmul %\d+, 1\.25", text)
    assert re.search(r"<\d+ x double> = binary fmul %\d+, 1\.25", text)


def test_only_the_named_stages_are_printed(monkeypatch, capsys):
    text = dumped("pruned, llvm", 1.75, monkeypatch, capsys)
    assert {*re.findall(r"^=== (\w+): ", text, re.M)} == {"pruned", "llvm"}


def test_an_unknown_stage_is_named(monkeypatch, capsys):
    with pytest.raises(ValueError, match=r"BATCHSIM_DUMP 'asembly'.*'assembly'"):
        dumped("asembly", 2.25, monkeypatch, capsys)


def test_a_symbol_that_does_not_resolve_raises_and_the_process_goes_on():
    @Kernel
    def lost(number: Int):
        call_c("no_library_has_this", "void", number)

    @Kernel
    def doubled(number: Int):
        return 2 * number

    for _ in range(2):  # The second time it comes from the cache.
        with pytest.raises(OSError, match="needs no_library_has_this"):
            lost(1)
    assert doubled(21) == 42


@pytest.mark.parametrize(
    "triple", ["x86_64-unknown-linux-gnu", "x86_64-pc-windows-msvc-elf", "x86_64-apple-macosx11.0"]
)
def test_the_symbols_that_llvm_adds_itself_are_seen(triple):
    text = """
        declare double @given(double)
        define double @own(double %x) {
            %floor = call double @llvm.floor.f64(double %x)
            %result = call double @given(double %floor)
            ret double %result
        }
    """
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(triple).create_target_machine(codemodel="default")
    module = binding.parse_assembly(text)
    module.triple = triple
    assert {*undefined_symbols(machine.emit_object(module))} - {"_fltused"} == {"floor", "given"}


@pytest.mark.parametrize("processor", [None, "generic"])
def test_every_function_of_the_c_library_resolves_in_both_precisions(processor):
    """A processor without SSE4.1 also leaves rounding to the library."""
    code = """
        import numpy as np, batchsim
        from batchsim.compiler.values.maths import FUNCTIONS
        from tasks.cells import toy

        names = [n for n in FUNCTIONS if hasattr(np, n)] + ["rint", "floor", "ceil", "trunc"]
        calls = [f"np.{name}({', '.join('xy'[: getattr(np, name).nin])})" for name in names]
        step = f'''
            for real in (np.float32, np.float64):
                x, y = real(state.x), real(0.75)
                state.pos[0] += np.nansum(np.array([{", ".join(calls)}]))
                state.pos[1] += math.erf(x) + math.erfc(x) + math.lgamma(x) + math.gamma(x)
        '''
        task = toy(step, "return state.pos", "state.x = 0.5")
        for compiled in (True, False):
            env = batchsim.make(task, exact=True, compiled=compiled)
            env.reset()
            print(*env.step([0])[0][0])
    """
    printed = run_python(code, NUMBA_CPU_NAME=processor)
    got, expected = np.array(printed.split(), float).reshape(2, 2)
    np.testing.assert_allclose(got, expected, 1e-5)
