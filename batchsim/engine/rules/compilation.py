"""From a kernel in plain Python to LLVM's text, with what is needed to explain its faults."""

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from batchsim.engine.rules.interpreter import attributes, calls
from batchsim.engine.rules.library import delegation, messages
from batchsim.engine.rules.model import slots
from batchsim.engine.rules.model.aliasing import wrong_copies
from batchsim.engine.rules.model.trace import Ended, Lessons, Trace
from batchsim.engine.rules.model.values import Opaque
from batchsim.engine.rules.sources import Line, PythonOnly, RuleError
from batchsim.engine.rules.world import World
from batchsim.jit import drivers
from batchsim.jit.compiler import compiling
from batchsim.jit.ir import costs, module
from batchsim.jit.ir.code import Function, building
from batchsim.jit.ir.numbers import INT, NeedsPython, Num, operand
from batchsim.jit.native import Source

_PYTHON_FRAMES = 6000  # The interpreter takes some thirty for each call that it follows.
_MOST_REFUSALS = 20
_free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))


class _Interpreter(Trace):
    call = staticmethod(calls.call)
    special_method = staticmethod(attributes.special_method)
    arena = slots
    describe = staticmethod(messages.describe)


@dataclass
class Translation:
    entry: Function
    trace: Trace

    def source(self, symbol: str) -> Source:
        trace = self.trace
        text = module.module_text(symbol, self.entry, trace.functions, list(trace.extra))
        return Source(text, trace.linked, trace.world.is_keyed)

    def fault(self, addresses: list[int]) -> tuple[BaseException, Line | None]:
        """The exception that a lane recorded at the first address, and its line. All are freed."""
        address = addresses[0]
        kind, line, template = self.trace.faults[ctypes.c_int64.from_address(address).value]
        words = (ctypes.string_at(address + 8 * place, 8) for place in range(1, sys.maxsize))
        args = messages.rendered(template, words)
        for each in addresses:
            _free(each)
        try:
            if kind is delegation.NumbaRaised:
                drivers.rethrow(int(args[0]))
            return kind(*args), line
        except Exception as error:
            return error, line

    def slow_lines(self) -> dict[Line, str]:
        """The first cause on each line that keeps a step to one lane at a time."""
        found: dict[Line, str] = {}
        for function, is_flagged in self.trace.functions:
            causes = (*costs.obstacles(function), *costs.library_calls(function))
            for line, cause in causes if is_flagged is False else ():
                if line is not None:
                    found.setdefault(line, cause)
        return dict(sorted(found.items()))


def translate(kernel: Callable[..., int], world: World, **options: Any) -> Translation:
    """`options` are attributes of the Trace. Raises RuleError, with every refusal."""
    lessons, known = Lessons(), -1
    with compiling(), _deep_calls():
        while known < len(lessons):
            known, trace = len(lessons), _Interpreter(world, lessons)
            vars(trace).update(options)
            entry = _attempt(kernel, trace)
            conflicts = wrong_copies(trace.events)
            lessons.by_reference.update(conflicts)
    cause = "an array, list or object here has two names, and is changed through one: copy it"
    refusals = trace.refusals or [RuleError(cause, line) for line in conflicts.values()]
    if refusals:
        texts = list(dict.fromkeys(map(str, refusals)))[:_MOST_REFUSALS]
        are_legal = all(isinstance(each.__cause__, NeedsPython) for each in trace.refusals)
        kind = PythonOnly if are_legal else RuleError
        raise kind("\n  ".join([""] * (len(texts) > 1) + texts)) from refusals[0].__cause__
    for function in (entry, *(function for function, _ in trace.functions)):
        function.prune()
    return Translation(entry, trace)


def _attempt(kernel: Callable[..., int], trace: Trace) -> Function:
    trace.function = entry = module.entry_function()
    trace.block = entry.start
    table, call, *numbers = entry.parameters.values()
    with building(trace), suppress(Ended):
        code = calls.call(
            kernel, Opaque(table), Opaque(call), *(Num(n, INT, True) for n in numbers)
        )
        if not trace.refusals:
            trace.block.passed = (trace.emit("cast", "ptr", operand(code, INT), detail="inttoptr"),)
    return entry


@contextmanager
def _deep_calls() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _PYTHON_FRAMES))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
