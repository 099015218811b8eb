"""The stages from a function in plain Python to LLVM's text.

1. `frontend.scope` freezes all that the function can reach. Its digest is the cache's key, so with
   a warm cache nothing below runs.
2. `translate` has the interpreter in `frontend` run the bytecode on the abstract `values`. They and
   the `lib` emit the IR. This is repeated until an attempt finds nothing new.
3. `ir.passes` finishes each function. One that loops over another, as the engine's do over lanes,
   has its body written only now, and asks `ir.vectorise` for a vector version where that pays.
   `ir.flattening` then joins chains of tests in the version for one lane.
4. `backend.long_code` cuts up a function that is very long.
5. `backend.llvm` writes LLVM's text, which `backend.machine` turns into machine code.
"""

import ctypes
import dis
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from batchsim.compiler import dump, slow_lines
from batchsim.compiler.backend import foreign, llvm, runtime
from batchsim.compiler.backend.lock import compiling
from batchsim.compiler.backend.long_code import formulas, pieces
from batchsim.compiler.backend.machine import Source
from batchsim.compiler.context import Ended
from batchsim.compiler.errors import OFFER_OF_PLAIN_PYTHON, Forbidden, Line, RuleError, Unsupported
from batchsim.compiler.frontend import attributes, calls
from batchsim.compiler.frontend.scope import Scope
from batchsim.compiler.ir import passes
from batchsim.compiler.ir.code import Function, building
from batchsim.compiler.lib import catalogue, delegation, messages  # noqa: F401
from batchsim.compiler.values.aliasing import review
from batchsim.compiler.values.trace import Fault, Findings, Options, Trace

if TYPE_CHECKING:
    from batchsim.compiler.lasting.inference import Inference

_PYTHON_FRAMES = 6000  # The interpreter takes some thirty for each call that it follows.
_MOST_REFUSALS = 20
_TWO_NAMES = "an array, list or object here has two names, and is changed through one: copy it"


class _Interpreter(Trace):
    call = staticmethod(calls.call)
    special_method = staticmethod(attributes.special_method)
    describe = staticmethod(messages.describe)


@dataclass
class Translation:
    """A function in the IR, with what is needed to explain its faults."""

    entry: Function
    faults: list[Fault]
    is_keyed: bool

    def source(self, symbol: str) -> Source:
        with compiling():
            formulas.call_formulas(functions := passes.finished(self.entry))
            for function in functions:
                pieces.cut_if_long(function)
            return llvm.source_of(self.entry, symbol, self.is_keyed)

    def fault(self, addresses: list[int]) -> tuple[BaseException, Line | None]:
        """The exception that is recorded at the first address, and its line. All are freed."""
        address = addresses[0]
        kind, line, template = self.faults[runtime.fault_number(address)]
        words = (ctypes.string_at(address + 8 * place, 8) for place in range(1, sys.maxsize))
        args = messages.rendered(template, words)
        for each in addresses:
            runtime.free(each)
        if kind is delegation.NumbaRaised:
            return foreign.exception(int(args[0])), line
        return messages.exception(kind, args), line

    def slow_lines(self) -> list[str]:
        with compiling():
            functions = passes.finished(self.entry)
        return slow_lines.messages(each for function in functions for each in function.slowness)


def translate(
    new_entry: Callable[[], Function],
    emit: Callable[[], None],
    scope: Scope,
    options: Options = Options(),  # noqa: B008
    inference: "Inference | None" = None,
) -> Translation:
    """`emit` fills in a `new_entry()`, through `trace()`. Raises RuleError, with every refusal.

    Code with variables needs an `inference`.
    """
    for function in scope.functions:
        dump.show("bytecode", function.__qualname__, dis.Bytecode(function).dis)
    findings, known = inference.findings if inference else Findings(builds_literals=False), -1
    with compiling(), _deep_calls():
        while known < len(findings):
            known, trace = len(findings), _Interpreter(new_entry(), scope, options, findings)
            attempt = inference.attempt() if inference else nullcontext()
            with building(trace), attempt, suppress(Ended):
                emit()
            conflicts = review(trace.events, findings, trace.links)
            if known == len(findings) and trace.has_literals and (trace.refusals or conflicts):
                findings.builds_literals, known = True, -1
    for line in () if trace.refusals else conflicts:
        trace.line = line
        trace.refuse(Unsupported(_TWO_NAMES))
    if trace.refusals:
        raise _refusal(trace.refusals) from trace.refusals[0].__cause__
    return Translation(trace.function, trace.faults, scope.is_keyed)


def _refusal(refusals: list[RuleError]) -> RuleError:
    """One error for all. It offers plain Python only if that would run every one of these lines."""
    texts = list(dict.fromkeys(map(str, refusals)))[:_MOST_REFUSALS]
    message = "\n  ".join([""] * (len(texts) > 1) + texts)
    causes = [refusal.__cause__ for refusal in refusals]
    if all(isinstance(x, Unsupported) and not isinstance(x, Forbidden) for x in causes):
        message += f"\n{OFFER_OF_PLAIN_PYTHON}"
    return RuleError(message)


@contextmanager
def _deep_calls() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _PYTHON_FRAMES))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
