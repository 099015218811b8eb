"""One call of a Python function: its variables, and the order in which its blocks are run."""

import copy
import dis
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from batchsim.compiler import mistakes
from batchsim.compiler.context import Ended, trace
from batchsim.compiler.errors import Line, Unsupported
from batchsim.compiler.frontend import contexts, opcodes, silence, versions
from batchsim.compiler.frontend.bytecode import BasicBlock, Handler, program_of
from batchsim.compiler.ir.flow import Loop, nodes_in
from batchsim.compiler.marks import Role, is_users, role_of
from batchsim.compiler.values import control, sequences
from batchsim.compiler.values.base import POISON, UNBOUND
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.composites import Closure, Raised
from batchsim.compiler.values.refs import Cell

_RETURN = -1  # A frame's labels are (frame, offset). This is the offset for leaving it.
_DEEPEST = 150
_NO_MESSAGE = "… (with compiled=False, the message is shown)"
# These parts of Gymnasium only serve an env's own code, so errors in them name their caller's line.
_SERVING = ("gymnasium.core", "gymnasium.spaces", "gymnasium.utils", "gymnasium.vector")


class Frame:
    """A call that is being interpreted.

    A jump sets its path aside, with the frame's *state*: its live variables, then its stack. Blocks
    are run in order, each once all the paths that lead to it can be merged.
    """

    def __init__(self, closure: Closure, arguments: tuple[object, ...]) -> None:
        now, code = trace(), closure.code
        if len(now.frames) > _DEEPEST:
            raise Unsupported(f"calls are nested more than {_DEEPEST} deep")
        self.closure, self.program = closure, program_of(code)
        self.slots: list[Any] = [UNBOUND] * len(self.program.names)
        self.slots[: len(arguments)] = arguments
        self.first_argument = arguments[0] if arguments else None
        self.stack: list[Any] = []
        self.offset = 0
        self.handler: Handler | None = None
        self.keywords: tuple[str, ...] = ()
        """The names of the next call's keyword arguments, from KW_NAMES."""
        self.on_yield: Callable[[object, int, object], None] | None = None
        """Of a generator: gets each item, and the offset and stack top to go on with."""
        self.iterator: sequences.Lazy | None = None
        """Of a generator that is pulled: the iterator that it is."""
        self.has_branched = False
        """Whether it has tested a value that depends on the lane."""
        self._is_raising = False
        self._paused: tuple[Cell, int] | None = None
        """While a loop waits for its next item: the cell with its state, and its offset."""
        caller = now.frames[-1] if now.frames else None
        self.is_users = is_users(code)
        self.line = now.line
        serves = str(closure.outer.__globals__.get("__name__")).startswith(_SERVING)
        self._names_lines = self.is_users and not (serves and now.line)
        self.is_checked, self.wraps_indices = now.is_checked, now.wraps_indices
        role = role_of(code)
        inherits = caller is not None and caller.has_no_negative_indices
        self.has_no_negative_indices: bool = role is Role.USER_WITHOUT_NEGATIVE_INDICES or inherits
        if role is Role.UNCHECKED:
            self.is_checked = self.wraps_indices = False
        elif self.is_users:
            self.is_checked = now.options.checks_bounds
            self.wraps_indices = self.is_checked or not self.has_no_negative_indices

    def run(self) -> object:
        """Interpret the whole function, and give its result, merged over every `return`."""
        now = trace()
        with self._on_top_of(now.frames):
            self.go(0)
            self._run(self.program.order)
            return control.arrive((self, _RETURN))

    def resume(self, offsets: set[int]) -> object:
        """Like `run`, for paths that have left for these blocks, which may be inside loops."""
        with self._on_top_of(trace().frames):
            self._run(self.program.order, offsets)
            return control.arrive((self, _RETURN))

    def activate(self) -> None:
        """Give the trace this frame's line, and its settings for checks."""
        now = trace()
        now.line, now.is_checked, now.wraps_indices = self.line, self.is_checked, self.wraps_indices

    def go(self, offset: int | None, *pushed: object) -> Ended:
        """Jump to the block at `offset`, with more values on the stack."""
        assert offset is not None  # A block's `target` or `following`, where it has one.
        return trace().leave((self, offset), self.state(offset, *pushed))

    def give_back(self, value: object) -> Ended:
        """Return `value` on the current path."""
        return trace().leave((self, _RETURN), value)

    def catch(self, error: Raised | Choice) -> Ended:
        """Send the current path to the handler. The frame is left as it was, for other paths."""
        assert self.handler is not None
        slots, stack = self.slots, self.stack
        if self._paused:
            self._restore(self._paused[1], trace().heap[self._paused[0]])
        self.stack = self.stack[: self.handler.depth] + [0] * self.handler.takes_offset
        ended = self.go(self.handler.target, error)
        self.slots, self.stack = slots, stack
        return ended

    @contextmanager
    def _on_top_of(self, frames: list["Frame"]) -> Iterator[None]:
        now = trace()
        before = now.line, now.is_checked, now.wraps_indices
        now.frames = [*frames, self]
        try:
            yield
        finally:
            now.frames = frames
            now.line, now.is_checked, now.wraps_indices = before

    def state(self, offset: int, *pushed: object) -> tuple[object, ...]:
        """What the block at `offset` starts with, if these values are pushed first."""
        live = self.program.blocks[offset].live
        return *(self.slots[slot] for slot in live), *self.stack, *pushed

    def _restore(self, offset: int, state: tuple[object, ...]) -> None:
        live = self.program.blocks[offset].live
        self.slots, self.stack = [UNBOUND] * len(self.slots), list(state[len(live) :])
        for slot, value in zip(live, state, strict=False):
            self.slots[slot] = value

    def _arrive(self, offset: int) -> tuple[object, ...]:
        """Merge the paths that have jumped to a block, and give their state."""
        self._reach(self.program.blocks[offset], self.program.blocks[offset].instructions[0])
        return control.arrive((self, offset))

    def _reach(self, block: BasicBlock, step: dis.Instruction) -> None:
        """Make `step` the current instruction."""
        handler = block.handler
        # A handler makes every check a branch, so that of `np.errstate` is passed over.
        while handler and handler.is_with and 0 < handler.depth <= len(self.stack):
            if opcodes.context_exit(self.stack[: handler.depth]) is not contexts.do_nothing:
                break
            handler = handler.outer
        self.offset, self.handler = step.offset, handler
        if self._names_lines and step.positions and step.positions.lineno:
            self.line = Line(self.program.code.co_filename, step.positions.lineno)
        self.activate()

    def _run(self, order: list[int | Loop[int]], entered_at: set[int] | None = None) -> None:
        for node in order:
            with suppress(Ended):
                if isinstance(node, Loop):
                    if entered_at and entered_at.intersection(nodes_in(node.body)):
                        self._run(node.body, entered_at)  # The rest of the round comes first.
                    self._loop(node)
                else:
                    self._restore(node, self._arrive(node))
                    self._execute(self.program.blocks[node])

    def _loop(self, loop: Loop[int]) -> None:
        """Emit a `for` or a `while`."""
        now, start, block = trace(), loop.header, self.program.blocks[loop.header]
        state = self._arrive(start)
        if self.iterator and block.loop and self.program.yields_in(loop):
            state = self._with_place_kept(state)
        carrier = Cell.holding(state)  # Loops keep what changes in the heap.
        paused = self._paused

        def body(*item: object) -> None:
            """One round. That of a `for` gets its item, and so skips FOR_ITER."""
            self._restore(start, now.heap[carrier])
            self._paused = paused
            try:
                with suppress(Ended):
                    if item:
                        self.go(block.following, *item)
                    else:
                        self._execute(block)
                self._run(loop.body)
                state = self._arrive(start)
                now.heap[carrier] = state
            finally:
                self._reach(block, block.instructions[0])
                self._paused = carrier, start

        try:
            self._paused = carrier, start
            if not block.loop:
                control.repeat(body)
                return
            try:
                sequences.for_each(state[-versions.ITERATOR_SLOTS], body)
            except Exception as error:
                self.fail(error)
                sequences.for_each(POISON, body)
        finally:
            self._paused = paused
        self._restore(start, now.heap.pop(carrier))
        if versions.HAS_END_INSTRUCTIONS:
            self.stack.append(None)  # In the place of an item, for END_FOR to drop.
        else:
            self.stack.pop()
        self.go(block.target)

    def _with_place_kept(self, state: tuple[object, ...]) -> tuple[object, ...]:
        """The state at a `for`, with an iterator that can be gone on with after a `yield`."""
        place, values = -versions.ITERATOR_SLOTS, list(state)
        values[place] = sequences.pulled(values[place])
        return tuple(values)

    def _execute(self, block: BasicBlock, place: int = 0) -> None:
        while place < len(block.instructions):
            if self.is_users and place in block.literals and not trace().findings.builds_literals:
                literal, trace().has_literals = block.literals[place], True
                self.stack.append(copy.deepcopy(literal.value))
                place = literal.stop
                continue
            self._step(block, step := block.instructions[place])
            place += 1
            if kind := self._about_to_raise(block, place):
                raise self._raise(kind, block, place)
            if opcodes.is_about_to_call(self.stack, silence.say_nothing):
                block, place = self._skip_arguments(block, step) or (block, place)
        if block.following is not None:
            self.go(block.following)

    def _about_to_raise(self, block: BasicBlock, place: int) -> type[BaseException] | None:
        """The class of an env's exception, if all that is left is to make and raise it uncaught."""
        if block.instructions[-1].opname != "RAISE_VARARGS" or not self.is_users:
            return None
        now, kind = trace(), self.stack[-1] if self.stack else None
        if len(self.stack) > 1 and opcodes.is_about_to_call(self.stack, self.stack[-2]):
            kind = self.stack[-2]
        is_exception = isinstance(kind, type) and issubclass(kind, BaseException)
        if not is_exception or self._is_raising or now.options.process is None or now.is_handled():
            return None
        rest = (step.opname for step in block.instructions[place:])
        return None if any(name.startswith(("STORE_", "POP_TOP")) for name in rest) else kind

    def _raise(self, kind: type[BaseException], block: BasicBlock, place: int) -> Ended:
        """A message that cannot be compiled is left out, since the call ends here anyway."""
        now, line = trace(), self.line
        rewind, refusals = now.mark(), len(now.refusals)
        self._is_raising = True
        with suppress(Ended):
            self._execute(block, place)
        self._is_raising = False
        if len(now.refusals) == refusals:
            return Ended()
        rewind()
        return now.throw(Raised(kind, line, (_NO_MESSAGE,)))

    def _step(self, block: BasicBlock, step: dis.Instruction) -> None:
        now = trace()
        self._reach(block, step)
        depth, path = len(self.stack), now.path
        try:
            opcodes.execute(self, step, block)
        except Exception as error:
            self.fail(error)
            if block.target is not None and step is block.instructions[-1]:
                raise Ended from None
            now.resume(path)
            self._poison(step, depth)

    def _skip_arguments(
        self, block: BasicBlock, step: dis.Instruction
    ) -> tuple[BasicBlock, int] | None:
        """Run only what may have an effect in a call such as `print`'s. Gives where to go on."""
        rest = silence.remainder_of_call(self.program, step.offset, trace().scope.functions)
        if rest is None:
            return None
        silence.say_nothing()
        for part in rest.parts:
            for each in part:
                self._step(block, each)
            self.stack.pop()
        self.stack[-2:] = [None]
        return rest.block, rest.place

    def fail(self, error: Exception) -> None:
        """Have the lane raise `error`; or if it is a mistake in the rule, refuse it and return."""
        now = trace()
        if isinstance(error, Ended):
            raise error
        if not mistakes.is_refusal(error):
            raise now.throw(Raised(type(error), now.line, error.args))
        now.refuse(error)

    def _poison(self, step: dis.Instruction, depth: int) -> None:
        """After a refusal, fill the stack with POISON to the depth that `step` would leave."""
        if step.opname == "CALL" and versions.HAS_PRECALL:
            depth -= step.arg or 0
        depth += dis.stack_effect(step.opcode, step.arg)
        self.stack[depth:] = []
        self.stack += [POISON] * (depth - len(self.stack))
