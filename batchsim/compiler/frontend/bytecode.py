"""A function's bytecode as blocks, in the order in which to run them."""

import dis
import functools
import itertools
import zlib
from dataclasses import dataclass, field
from types import CodeType
from typing import NamedTuple

from batchsim.compiler.frontend.literals import Literal, large_literals
from batchsim.compiler.ir.flow import Loop, nested_order, nodes_in

_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_ALWAYS_JUMPS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT", "SEND")
_ENDS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
_USES_CELL = ("LOAD_DEREF", "STORE_DEREF", "DELETE_DEREF", "LOAD_CLOSURE", "MAKE_CELL")
_CATCH_CLOSING = ("GeneratorExit", "BaseException")


class Handler(NamedTuple):
    """Where an exception goes, from the code's exception table."""

    target: int
    depth: int
    """How much of the stack is kept."""
    takes_offset: bool
    """Whether the offset of the failed instruction is pushed before the exception."""
    is_with: bool = False
    """Whether it calls the `__exit__` of a `with`."""
    outer: "Handler | None" = None
    """Of such a one: the handler that serves if that `__exit__` does nothing."""


@dataclass(eq=False)
class BasicBlock:
    """Instructions that run one after the other."""

    handler: Handler | None
    instructions: list[dis.Instruction] = field(default_factory=list)
    following: int | None = None
    """The offset of the block into which it falls, if it can."""
    target: int | None = None
    """That of the block to which its last instruction may jump."""
    live: tuple[int, ...] = ()
    """The variables that may be read before they are next assigned."""

    @functools.cached_property
    def literals(self) -> dict[int, Literal]:
        return large_literals(self.instructions)

    @property
    def loop(self) -> dis.Instruction | None:
        """The FOR_ITER with which it starts, if it does."""
        return next((step for step in self.instructions if step.opname == "FOR_ITER"), None)


class ControlFlow:
    """A code object's blocks, by their offsets, and their order, with each loop's grouped."""

    def __init__(self, code: CodeType) -> None:
        self.code = code
        described = f"{code.co_qualname} {code.co_names} {code.co_varnames}".encode(
            errors="replace"
        )
        self.key = zlib.crc32(described + code.co_code)
        """The same in every process. Codes that share one are only compiled with more care."""
        cells = [name for name in code.co_cellvars if name not in code.co_varnames]
        self.names = (*code.co_varnames, *cells, *code.co_freevars)
        self.blocks = _blocks(code)
        self.order = nested_order(0, self._successors)
        self._find_live()

    def yields_in(self, loop: Loop[int]) -> bool:
        """Whether a round of the loop can yield, and then go on to another."""
        starts = (loop.header, *nodes_in(loop.body))
        steps = (step for start in starts for step in self.blocks[start].instructions)
        return any(step.opname == "YIELD_VALUE" or starts_yield_from(step) for step in steps)

    def notices_closing(self, handler: Handler | None) -> bool:
        """Whether GeneratorExit, raised under this handler, runs a `finally` or an `except`."""
        block = self.blocks[handler.target] if handler else None
        while block is not None:
            names = [step.opname for step in block.instructions]
            if names == ["RERAISE"]:
                return self.notices_closing(block.handler)
            is_wide = any(step.argval in _CATCH_CLOSING for step in block.instructions)
            if "CHECK_EXC_MATCH" not in names or block.target is None or is_wide:
                return True
            block = self.blocks[block.target]  # The next clause.
        return False

    def _successors(self, start: int) -> list[int]:
        block = self.blocks[start]
        again = start if block.loop else None  # A loop even if its body always leaves it.
        places = block.following, block.target, block.handler and block.handler.target, again
        return [place for place in places if place is not None]

    def _find_live(self) -> None:
        """Fill in each block's `live`, by going backwards until nothing changes."""
        live: dict[int, set[int]] = {start: set() for start in self.blocks}
        is_settled = False
        while not is_settled:
            is_settled = True
            for start, block in reversed(self.blocks.items()):
                slots = set().union(*(live[after] for after in self._successors(start)))
                accesses = [each for step in block.instructions for each in _accesses(step)]
                for is_read, slot in reversed(accesses):
                    slots = slots | {slot} if is_read else slots - {slot}
                slots |= live[block.handler.target] if block.handler else set()
                slots &= set(range(len(self.names)))  # `super` may be named where there is none.
                is_settled &= slots == live[start]
                live[start] = slots
        for start, block in self.blocks.items():
            block.live = tuple(sorted(live[start]))


def program_of(code: CodeType) -> ControlFlow:
    return _program_of(code, code.co_filename, code.co_linetable)


@functools.lru_cache(maxsize=2048)
def _program_of(code: CodeType, file: str, lines: bytes) -> ControlFlow:
    """`file` and `lines` are for the cache's key: code objects compare equal without them."""
    return ControlFlow(code)


@functools.cache
def variable_steps(opname: str, arg: int) -> tuple[tuple[str, int], ...]:
    """("LOAD" or "STORE", slot) for each of the one or two steps of a plain *_FAST instruction."""
    verbs = [word for word in opname.split("_") if word in ("LOAD", "STORE")]
    return tuple(zip(verbs, (arg,) if len(verbs) == 1 else divmod(arg, 16), strict=True))


def starts_yield_from(step: dis.Instruction) -> bool:
    """Newer Pythons mark one by giving GET_ITER an argument."""
    return step.opname == "GET_YIELD_FROM_ITER" or (step.opname == "GET_ITER" and bool(step.arg))


def _accesses(step: dis.Instruction) -> list[tuple[bool, int]]:
    """(whether it is read, slot) for each variable that the instruction reads or assigns."""
    if step.opname in _USES_CELL or step.opname == "DELETE_FAST":
        return [(True, step.arg or 0)]
    if "_FAST" in step.opname:
        return [(verb == "LOAD", slot) for verb, slot in variable_steps(step.opname, step.arg or 0)]
    if step.argval == "super":  # It looks at the first argument.
        return [(True, 0)]
    return []


def _blocks(code: CodeType) -> dict[int, BasicBlock]:
    listing = dis.Bytecode(code)
    steps, entries = list(listing), listing.exception_entries  # type: ignore[attr-defined]
    names = {step.offset: (step.opname, after.opname) for step, after in itertools.pairwise(steps)}

    def handler_of(offset: int) -> Handler | None:
        """The handler for an instruction, if a user's `except` could catch its exception.

        CPython also has handlers that only tidy up and raise again, which are skipped. But that of
        an inlined comprehension inside a `try` is kept: it restores variables for the `except`.
        """
        entry = next((e for e in entries if e.start <= offset < e.end), None)
        if entry is None:
            return None
        first, second = names.get(entry.target, ("", ""))
        own = Handler(entry.target, entry.depth, entry.lasti)
        if first == "PUSH_EXC_INFO" and second != "WITH_EXCEPT_START":
            return own
        outer = handler_of(entry.target) if entry.target != offset else None
        if second == "WITH_EXCEPT_START":
            return own._replace(is_with=True, outer=outer)
        return own if outer and (first, second) == ("SWAP", "POP_TOP") else outer

    starts = {step.argval for step in steps if step.opcode in _JUMPS} | {e.target for e in entries}
    start = 0  # Of an instruction, with the EXTENDED_ARGs that come before it.
    for before, step in itertools.pairwise(steps):
        start = start if before.opname == "EXTENDED_ARG" else step.offset
        if step.opname == "FOR_ITER":  # No jump leads here if the body always leaves.
            starts.add(start)
        if before.opname == "YIELD_VALUE" or starts_yield_from(step):  # Where a generator goes on.
            starts.add(start)
    blocks: dict[int, BasicBlock] = {}
    current, is_open = None, False
    for step in steps:
        handler = handler_of(step.offset)
        if current is None or not is_open or step.offset in starts or handler != current.handler:
            if current and current.instructions[-1].opname not in (*_ENDS, *_ALWAYS_JUMPS):
                current.following = step.offset
            current = blocks[step.offset] = BasicBlock(handler)
        current.instructions.append(step)
        current.target = step.argval if step.opcode in _JUMPS else None
        is_open = current.target is None and step.opname not in _ENDS
    return blocks
