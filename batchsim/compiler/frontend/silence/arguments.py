"""Finding, in the bytecode of a call's arguments, the few parts that may have an effect."""

import dis
import functools
import itertools
from collections.abc import Iterator, Sequence
from types import CodeType, FrameType, FunctionType
from typing import NamedTuple

from batchsim.compiler.frontend.bytecode import BasicBlock, ControlFlow, program_of, variable_steps
from batchsim.compiler.frontend.silence.functions import MESSAGE_NAMES

_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
_NAMES = ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD")
_STORES = ("STORE_", "DELETE_", "IMPORT_")
_MAKES_ITS_OWN = ("LOAD_CONST", "LOAD_SMALL_INT", "BUILD_", "FORMAT_", "LIST_EXTEND")
_TEXT = {"str", "repr", "format"}
# The functions and methods of Python and NumPy that messages commonly use. None changes anything.
_READERS = _TEXT | set(
    """abs all any argmax argmin around array array2string array_str asarray astype average bin bool
    capitalize center chr copy count count_nonzero ctime degrees dict divmod dumps enumerate flatten
    float get getattr hasattr hex index int isinstance item items join keys len list ljust lower
    map max mean median min monotonic norm now ord perf_counter pformat rad2deg range ravel replace
    reshape reversed rjust round set shape sorted split sqrt squeeze std strftime strip sum time
    title tolist transpose tuple type unique upper values var where zfill zip""".split()  # noqa: SIM905
)


class _Step(NamedTuple):
    instruction: dis.Instruction
    block: BasicBlock
    before: int
    after: int
    """The depth of the stack."""


class Remainder(NamedTuple):
    """What must still be run of a call whose function does nothing."""

    parts: list[list[dis.Instruction]]
    """Expressions that may have an effect. Each leaves one value on the stack."""
    block: BasicBlock
    place: int
    """Of the instruction that follows the call, in `block`."""


def remainder_of_call(
    program: ControlFlow, offset: int, functions: Sequence[FunctionType]
) -> Remainder | None:
    """For the call whose function is on the stack once the instruction at `offset` has run.

    `functions` are all of the user's. None if the arguments must be worked out in full.
    """
    steps = [step for step in _steps(program) if step.instruction.offset >= offset]
    if not steps or steps[0].instruction.offset != offset:
        return None
    depth, steps = steps[0].after, steps[1:]
    end = next((n for n, step in enumerate(steps) if step.after < depth), -1)
    last, steps = steps[end], steps[:end]
    takes_function = steps and steps[0].instruction.opname in ("LOAD_ATTR", "LOAD_METHOD")
    if last.instruction.opname not in _CALLS or takes_function:
        return None
    effects = _Effects(functions)
    spans = effects.of_calls(steps)
    rest = [step for n, step in enumerate(steps) if not any(n in span for span in spans)]
    has_jumps = any(step.instruction is step.block.instructions[-1] for step in steps)
    if (spans and has_jumps) or effects.are_named(rest) or _assigns(steps):
        return None
    parts = [[steps[n].instruction for n in span] for span in spans]
    return Remainder(parts, last.block, last.block.instructions.index(last.instruction) + 1)


@functools.lru_cache(maxsize=256)
def message_offsets(code: CodeType) -> frozenset[int]:
    """Of the instructions that make the calls of `print` and its like, and their arguments."""
    if MESSAGE_NAMES.isdisjoint(code.co_names):
        return frozenset()
    steps = _steps(program_of(code))
    offsets = [step.instruction.offset for step in steps]
    named = ((span, steps[callee].instruction.argval) for span, callee in _calls(steps))
    spans = (span for span, name in named if name in MESSAGE_NAMES)
    return frozenset(x for span in spans for x in range(offsets[span[0]], offsets[span[-1]] + 1))


def is_in_message(frame: FrameType | None, outside: FrameType) -> bool:
    """Whether Python is working out a message, in this frame or a caller short of `outside`."""
    while frame and frame is not outside:
        if frame.f_lasti in message_offsets(frame.f_code):
            return True
        frame = frame.f_back
    return False


@functools.lru_cache(maxsize=256)
def _steps(program: ControlFlow) -> list[_Step]:
    """Its instructions in order, without those that only an exception in a comprehension runs."""
    depths, steps = {0: 0}, []
    for start in (waiting := [0]):
        block, depth = program.blocks[start], depths[start]
        for step in block.instructions:
            before, depth = depth, depth + dis.stack_effect(step.opcode, step.arg, jump=False)
            steps.append(_Step(step, block, before, depth))
        jumped = before + dis.stack_effect(step.opcode, step.arg, jump=True)
        ways = [(block.following, depth), (block.target, jumped)]
        if (handler := block.handler) and _is_except(program.blocks[handler.target]):
            ways.append((handler.target, handler.depth + handler.takes_offset + 1))
        for place, its_depth in ways:
            if place is not None and place not in depths:
                depths[place] = its_depth
                waiting.append(place)
    return sorted(steps, key=lambda step: step.instruction.offset)


def _is_except(block: BasicBlock) -> bool:
    return block.instructions[0].opname == "PUSH_EXC_INFO"


def _slots(step: dis.Instruction, verb: str) -> set[int]:
    steps = variable_steps(step.opname, step.arg or 0) if "_FAST" in step.opname else ()
    return {slot for its_verb, slot in steps if its_verb == verb}


def _assigns(steps: list[_Step]) -> bool:
    """Whether there is a `:=`. A comprehension's own variables do not count."""
    instructions = [step.instruction for step in steps]
    own = {step.arg for step in instructions if step.opname == "LOAD_FAST_AND_CLEAR"}
    return any(_is_store(step) or _slots(step, "STORE") - own for step in instructions)


def _is_store(step: dis.Instruction) -> bool:
    """Whether it assigns to anything but a plain variable."""
    return step.opname.startswith(_STORES) and "_FAST" not in step.opname


class _Effects:
    """Judges by names: a call has no effect if no function of its name has one."""

    def __init__(self, functions: Sequence[FunctionType]) -> None:
        self._codes: dict[str, list[CodeType]] = {}
        for function in functions:
            self._codes.setdefault(function.__code__.co_name, []).append(function.__code__)
        self._judged: dict[CodeType, bool] = {}

    def of_calls(self, steps: list[_Step], own: frozenset[int] = frozenset()) -> list[range]:
        """The places of the outermost calls that may have an effect, with their arguments.

        `own` has the variables that hold only lists which this function has made.
        """
        spans: list[range] = []
        for span, callee in _calls(steps):
            name = steps[callee].instruction.argval
            inner = [each for each in spans if each.start in span]
            is_read = name in _READERS or name in self._codes or isinstance(name, CodeType)
            if name in ("append", "extend"):
                is_read = bool(_slots(steps[callee - 1].instruction, "LOAD") & own)
            elif "_FAST" in steps[callee].instruction.opname:
                is_read = False
            if not is_read or self._has_any(name) or (inner and name not in _TEXT):
                spans = [*(each for each in spans if each not in inner), span]
        return spans

    def are_named(self, steps: list[_Step]) -> bool:
        """Whether they name or make a function with effects, such as a property."""
        instructions = (step.instruction for step in steps)
        return any(
            self._has_any(step.argval)
            for step in instructions
            if step.opname in _NAMES or isinstance(step.argval, CodeType)
        )

    def _has_any(self, function: str | CodeType) -> bool:
        codes = [function] if isinstance(function, CodeType) else self._codes.get(function, ())
        return any(map(self._are_in, codes))

    def _are_in(self, code: CodeType) -> bool:
        if code not in self._judged:
            self._judged[code] = True  # In case it calls itself.
            steps = _steps(program_of(code))
            own = _own_variables(code, steps)
            self._judged[code] = (
                any(_changes(steps, place, own) for place in range(len(steps)))
                or bool(self.of_calls(steps, own))
                or self.are_named(steps)
            )
        return self._judged[code]


def _calls(steps: list[_Step]) -> Iterator[tuple[range, int]]:
    """For each call: the places of all its instructions, and of that which names its function."""
    for end, step in enumerate(steps):
        if step.instruction.opname in _CALLS:
            start = next((n for n in range(end, -1, -1) if steps[n].before < step.after), 0)
            named = (
                n
                for n in range(end, start - 1, -1)
                if steps[n].after <= step.after + 1 and _names_a_value(steps[n].instruction)
            )
            yield range(start, end + 1), _without_arguments(steps, start, next(named, start))


def _names_a_value(step: dis.Instruction) -> bool:
    return step.opname.startswith("LOAD_") and step.opname != "LOAD_CLOSURE"


def _without_arguments(steps: list[_Step], start: int, place: int) -> int:
    """A comprehension's function is called with its iterable where the empty place would be."""
    for n in range(start, place):
        is_made = steps[n + 1].instruction.opname == "MAKE_FUNCTION"
        if is_made and steps[n + 1].after <= steps[start].before + 2:
            return n
    return place


def _own_variables(code: CodeType, steps: list[_Step]) -> frozenset[int]:
    """Those that start as a constant, a new string or a new list, and then only grow."""
    own: set[int] = set()
    others = set(range(code.co_argcount + code.co_kwonlyargcount))
    for previous, step in itertools.pairwise(steps):
        is_new = previous.instruction.opname.startswith(_MAKES_ITS_OWN)
        is_own = is_new or _is_in_place(previous.instruction)
        slots = _slots(step.instruction, "STORE")
        (own if is_own and previous.block is step.block and len(slots) < 2 else others).update(
            slots
        )
    return frozenset(own - others)


def _is_in_place(step: dis.Instruction) -> bool:
    return step.opname == "BINARY_OP" and step.argrepr.endswith("=")


def _changes(steps: list[_Step], place: int, own: frozenset[int]) -> bool:
    step = steps[place].instruction
    if _is_in_place(step):
        return not _slots(steps[place + 1].instruction, "STORE") & own
    return _is_store(step)
