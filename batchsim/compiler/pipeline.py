"""From a kernel in plain Python to LLVM's text, with what is needed to explain its faults."""

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from batchsim.compiler.backend import drivers
from batchsim.compiler.backend.compiler import compiling
from batchsim.compiler.backend.machine import Source
from batchsim.compiler.errors import Forbidden, Line, RuleError, Unsupported
from batchsim.compiler.frontend import attributes, calls
from batchsim.compiler.frontend.scope import Scope
from batchsim.compiler.ir import costs, module
from batchsim.compiler.ir.code import Function, building
from batchsim.compiler.lib import (
    catalogue,  # noqa: F401
    delegation,
    messages,
)
from batchsim.compiler.values import slots
from batchsim.compiler.values.aliasing import wrong_copies
from batchsim.compiler.values.base import Opaque
from batchsim.compiler.values.numbers import INT, Num, operand
from batchsim.compiler.values.trace import Ended, Findings, Trace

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
        return Source(text, trace.linked, trace.scope.is_keyed)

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


def translate(kernel: Callable[..., int], scope: Scope, **options: Any) -> Translation:
    """`options` are attributes of the Trace. Raises RuleError, with every refusal."""
    findings, known = Findings(), -1
    with compiling(), _deep_calls():
        while known < len(findings):
            known, trace = len(findings), _Interpreter(scope, findings)
            vars(trace).update(options)
            entry = _attempt(kernel, trace)
            conflicts = wrong_copies(trace.events)
            findings.by_reference.update(conflicts)
    cause = "an array, list or object here has two names, and is changed through one: copy it"
    if not trace.refusals:
        for line in conflicts.values():
            trace.line = line
            trace.refuse(Unsupported(cause))
    if trace.refusals:
        raise _refusal(trace.refusals) from trace.refusals[0].__cause__
    for function in (entry, *(function for function, _ in trace.functions)):
        function.prune()
    return Translation(entry, trace)


def _refusal(refusals: list[RuleError]) -> RuleError:
    """One error for all. It offers plain Python only if that would run every one of these lines."""
    texts = list(dict.fromkeys(map(str, refusals)))[:_MOST_REFUSALS]
    message = "\n  ".join([""] * (len(texts) > 1) + texts)
    causes = [refusal.__cause__ for refusal in refusals]
    if all(isinstance(x, Unsupported) and not isinstance(x, Forbidden) for x in causes):
        message += "\nWith compiled=False it runs as plain Python, which is far slower."
    return RuleError(message)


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
