"""The state of one compilation: where code goes, what the rule's objects hold, what went wrong."""

import marshal
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from batchsim.compiler.context import Ended, Site
from batchsim.compiler.errors import ChangesShared, Line, RuleError
from batchsim.compiler.frontend.inspection import variable_key
from batchsim.compiler.ir.code import FALSE, Block, Builder, Function, Node, building
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.marks import implements_python
from batchsim.compiler.values.aliasing import Event, Mutable, Use
from batchsim.compiler.values.arrays import Array, KnownArrays
from batchsim.compiler.values.base import AlreadyRefused
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.composites import Raised, Text
from batchsim.compiler.values.numbers import BOOL, Num, operand
from batchsim.compiler.values.refs import Cell, Ref
from batchsim.compiler.values.refs.boxes import Boxes
from batchsim.compiler.values.types import AbstractType, Heap

if TYPE_CHECKING:
    from batchsim.compiler.frontend.frames import Frame
    from batchsim.compiler.frontend.recursion import Recursion
    from batchsim.compiler.frontend.scope import Scope

_T = TypeVar("_T")


class Options(NamedTuple):
    exact: bool = False
    """Whether to call the C library for all but arithmetic."""
    narrows_floats: bool = False
    """Whether a float32 stays one where it meets Python's float, as in `math.sin`."""
    checks_bounds: bool = True
    """Whether users' indices, the ranges of their numbers, and their divisors are tested."""
    process: Any = None
    """For code that is written as if it were alone in a process, as a Gymnasium env is: the
    constant object whose attributes stand for that process's generators. None for a task."""


class Fault(NamedTuple):
    """What a failed check raises. Its place in the trace's list is the number that it records."""

    kind: type[BaseException]
    line: Line | None
    template: object
    """Of the exception's arguments, for `messages.rendered`."""


# `runtime` has their numbers.
_FIRST_FAULTS = (
    Fault(MemoryError, None, ("the lane's lists and arrays are too large",)),
    Fault(RuleError, None, ("this case did not compile: use compiled=False",)),
)


class OutOfReach(BaseException):
    """A recursive function uses the variable with this key, and must start again with it."""


class Path(NamedTuple):
    """A point in the emitted code, and what is known there."""

    block: Block
    heap: Heap
    known: KnownArrays

    def copy(self, block: Block) -> "Path":
        return Path(block, dict(self.heap), {key: dict(got) for key, got in self.known.items()})


class Exit(NamedTuple):
    """A path that has been set aside until `control.arrive` is called for its label."""

    label: Hashable
    path: Path
    value: Any


@dataclass
class Findings:
    """What earlier attempts at a function found out. If one finds more, there is another."""

    by_reference: set[Site] = field(default_factory=set)
    """The sites at which a copy could be told from its original."""
    in_arena: set[Site] = field(default_factory=set)
    """Those whose arrays must outlast one round of a loop."""
    recursive: set[CodeType] = field(default_factory=set)
    """The functions that call themselves to a depth that varies."""
    resumed: set[Site] = field(default_factory=set)
    """Those whose iterators are used again after a loop has gone through them."""
    boxes: Boxes = field(default_factory=Boxes)
    rolled: set[tuple[Site, int | None]] = field(default_factory=set)
    """The loops, with their numbers of rounds, that have proved too long to unroll."""
    loops: dict[Hashable, dict[Hashable, AbstractType | None]] = field(default_factory=dict)
    """For `control.recall`. Like `rolled` and the next, it only saves time."""
    recursions_use: dict[str, set[object]] = field(default_factory=dict)
    """By the name of a recursive function, the keys of the variables that it uses."""
    builds_literals: bool = True
    """Whether even large `literals` are built by the code, and so may be changed."""
    widenings: int = 0
    """How often something else has changed that emitted code relied on."""

    def __len__(self) -> int:
        sites = len(self.by_reference) + len(self.in_arena) + self.boxes.changes
        return sites + len(self.resumed) + len(self.recursive) + self.widenings

    def __getstate__(self) -> dict[str, Any]:
        recursive = marshal.dumps(self.recursive)
        return vars(self) | {"recursive": recursive, "loops": {}, "recursions_use": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, recursive=marshal.loads(state["recursive"]))

    def content_of(self, box: int) -> AbstractType | None:
        """The type of the slot at the address of a Ref with this `box`. None if none is filled."""
        return self.boxes.layout(box)


class Trace(Builder):
    """One attempt to compile a function. A subclass gives it the interpreter's three services."""

    def __init__(
        self, entry: Function, scope: "Scope", options: Options, findings: Findings
    ) -> None:
        super().__init__(entry)
        self.scope, self.options, self.findings = scope, options, findings
        self.is_checked = True
        """Whether indices and the ranges of numbers are tested here."""
        self.wraps_indices = True
        """Whether an index that varies may be negative here."""
        self.heap: Heap = {}
        self.known: KnownArrays = {}
        self.frames: list[Frame] = []
        self.exits: list[Exit] = []
        self.events: list[Event] = []
        """For `aliasing`."""
        self.links: list[tuple[Block, Block]] = []
        """For `aliasing` too: where one block may run after another without a jump to it."""
        self.is_python_outside = False
        """What `follows_python` is when no frame decides it."""
        self.refusals: list[RuleError] = []
        self.faults = list(_FIRST_FAULTS)
        self.loop_starts: list[int] = []
        """The `clock` at the top of each loop that is being emitted."""
        self.variants: list[int] = []
        """Which round of each open loop is being emitted, and which option of each Choice."""
        self.tests: dict[Node, tuple[Choice, list[int], list[int]]] = {}
        """For a flag: a Choice, and the tags that it may have if the flag is true, and if false."""
        self.constants: dict[int, tuple[object, Array]] = {}
        """By its id, each constant array that the code reads."""
        self.named_cells: dict[str, Cell] = {}
        """Those that a Handle reaches by name, so that no call has them as arguments."""
        self.variables: dict[tuple[int, str], Cell] = {}
        """By `variable_key`, the attributes of constant objects that each lane has of its own."""
        self.recursions: dict[CodeType, Recursion] = {}
        self.polynomials = 0
        """How many of `maths`' have been asked for in this function."""
        self.formulas: dict[Hashable, Function] = {}
        """Those that are called, by their name and dtype."""
        self.long_rules: dict[Hashable, Function | None] = {}
        """For each of a kernel's rules that is too long to emit twice, the loop that calls it."""
        self.has_literals = False
        """Whether any of the large `literals` has been taken for a constant."""
        self.clock = 0
        self.wrote_anywhere = 0
        """The `clock` at the latest write through a pointer."""
        self._hoisted: dict[tuple[Block, Hashable], Any] = {}
        with building(self):
            findings.boxes.begin_attempt()

    def call(self, function: object, /, *args: Any, **keywords: Any) -> Any:
        """As a rule would."""
        raise NotImplementedError

    def special_method(self, value: object, name: str) -> object | None:
        """That for an operator, such as "__add__", where Python code defines it for the value."""
        raise NotImplementedError

    def describe(self, message: object, payload: list[Node]) -> object:
        """Turn a message into a template, and list the numbers that will fill it in."""
        raise NotImplementedError

    def variable(self, owner: object, name: str) -> Cell | None:
        """The cell for an attribute of a constant object, class or module, if it is a variable."""
        return self.variable_at(variable_key(owner, name))

    def variable_at(self, key: tuple[int, str]) -> Cell | None:
        if (cell := self.variables.get(key)) and self.is_recursive and cell not in self.heap:
            raise OutOfReach(key)
        return cell

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    @property
    def site(self) -> Site:
        return tuple((frame.program.key, frame.offset) for frame in self.frames)

    @property
    def is_recursive(self) -> bool:
        return self.function.is_recursive

    @property
    def is_in_users_code(self) -> bool:
        """Whether the innermost call is of a user's function, and not of an overload."""
        return bool(self.frames) and self.frames[-1].is_users

    @property
    def follows_python(self) -> bool:
        """Whether Python's numbers follow all of Python's rules here, as in a user's code.

        The rest of batchsim's code has the machine's: its integers wrap, nothing raises for a zero
        divisor, and numbers of unlike types take the wider one where paths meet.
        """
        for frame in reversed(self.frames):
            if frame.is_users or not implements_python(frame.program.code):
                return frame.is_users
        return self.is_python_outside

    @contextmanager
    def uncounted(self) -> Iterator[None]:
        """For code that is mostly pruned, and so must not keep a loop from being unrolled."""
        emitted = self.emitted
        yield
        self.emitted = emitted

    @contextmanager
    def variant(self, number: int) -> Iterator[None]:
        """Around one of several emissions of the same code, for values that may be unlike."""
        self.variants.append(number)
        try:
            yield
        finally:
            self.variants.pop()

    # Paths.

    @property
    def path(self) -> Path:
        return Path(self.block, self.heap, self.known)

    def resume(self, path: Path) -> None:
        self.block, self.heap, self.known = path

    def fork(self, condition: object) -> tuple[Path, Path]:
        """Branch, and give the paths on which `condition` is true and false."""
        true, false = self.split(operand(condition, BOOL))
        return self.path.copy(true), self.path._replace(block=false)

    def leave(self, label: Hashable, value: object = None) -> Ended:
        """Set the current path aside, until `control.arrive` is called for `label`."""
        self.exits.append(Exit(label, self.path, value))
        return Ended()

    def mark(self) -> Callable[[], None]:
        """Gives a function that takes back all that is done from now on."""
        path, length, emitted = self.path.copy(self.block), len(self.block.nodes), self.emitted
        logs: list[list[Any]] = [self.exits, self.events, self.refusals]
        lengths, stack_bytes = list(map(len, logs)), self.function.stack_bytes
        polynomials = self.polynomials

        def rewind() -> None:
            self.resume(path.copy(path.block))
            del self.block.nodes[length:]
            self.block.targets, self.block.passed = (), ()
            self.emitted, self.function.stack_bytes = emitted, stack_bytes
            self.polynomials = polynomials
            for log, kept in zip(logs, lengths, strict=True):
                del log[kept:]

        return rewind

    @contextmanager
    def inside(self, function: Function) -> Iterator[None]:
        """Emit another function, and then go on with this one."""
        before = self.function, self.path, self.loop_starts, self.polynomials
        self.function, self.loop_starts, self.polynomials = function, [], 0
        self.resume(Path(function.start, {}, {}))
        try:
            yield
        finally:
            self.function, path, self.loop_starts, self.polynomials = before
            self.resume(path)

    def hoisted(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """Work out once, at the top of the current function, what stays the same throughout."""
        if (self.function.prologue, key) not in self._hoisted:
            with self.in_prologue():
                known, self.known = self.known, {}
                self._hoisted[self.function.prologue, key] = make()
                self.known = known
        return self._hoisted[self.function.prologue, key]

    # Aliases.

    def note(
        self, use: Use, subject: "Mutable | None" = None, other: "Mutable | None" = None
    ) -> None:
        self.events.append(
            Event(use, subject, other, function=self.function, block=self.block, line=self.line)
        )

    def note_copy(self, copy: Mutable, original: Mutable) -> None:
        self.events.append(Event(Use.COPY, copy, original, (self.site, self.line)))

    def seal(self, mutables: Iterable[Mutable]) -> None:
        """Note that a list in the arena holds a copy of each, which a change would not reach."""
        for each in mutables:
            if isinstance(each, Ref):
                each.is_sealed = True
                self.note(Use.SEAL, each)

    # Errors.

    def require(self, condition: object, kind: type[Exception], *message: object) -> None:
        """Raise `kind`, when the code runs, wherever `condition` is false."""
        if not isinstance(condition, Num) and condition:
            return
        error = Raised(kind, self.line, (Text(tuple((piece, "", "") for piece in message)),))
        if not isinstance(condition, Num):
            raise self.throw(error)
        if not self.is_handled():
            self._check(operand(condition, BOOL), error)
            return
        passing, failing = self.fork(condition)
        self.resume(failing)
        self.throw(error)
        self.resume(passing)

    def guard(
        self, condition: object, kind: type[Exception], message: str, quick: object = None
    ) -> None:
        """As `require`, for a message without values.

        `quick` is a simpler test for vectorised code. It implies the condition, and seldom fails.
        """
        if isinstance(condition, Num) and not self.is_handled():
            tests = (
                operand(x, BOOL) for x in (condition, quick if quick is not None else condition)
            )
            self.emit(Op.GUARD, "void", *tests, detail=self._fault(kind, message))
        else:
            self.require(condition, kind, message)

    def insist(self, condition: object, kind: type[Exception], message: str) -> None:
        """As `guard`, where Python would go on and compiled code cannot. No `except` catches it."""
        if isinstance(condition, Num) or not condition:
            test = operand(condition, BOOL)
            self.emit(Op.GUARD, "void", test, test, detail=self._fault(kind, message))

    def guarded(self, value: Node, condition: object, kind: type[Exception], message: str) -> Node:
        """`value`, with an `insist` that counts only if something uses it."""
        if not isinstance(condition, Num) and condition:
            return value
        args = operand(condition, BOOL), value
        return self.emit(Op.GUARDED, value.type, *args, detail=self._fault(kind, message))

    def _fault(self, kind: type[Exception], message: str) -> int:
        self.faults.append(Fault(kind, self.line, (message,)))
        return len(self.faults) - 1

    def unknown(self) -> Num:
        """A condition that stands for a refused one."""
        return Num(self.emit(Op.FREEZE, "i1", FALSE), BOOL, True)

    def is_handled(self) -> bool:
        """Whether this is inside a `try`."""
        return any(frame.handler is not None for frame in self.frames)

    def throw(self, error: Raised | Choice) -> Ended:
        """Raise `error` on the current path, when the code runs."""
        for frame in reversed(self.frames):
            if frame.handler is not None:
                return frame.catch(error)
        if isinstance(error, Choice):
            for tag, option in enumerate(error.options):
                self._check(operand((error.tag ^ tag) > 0, BOOL), option)
        elif isinstance(error, Raised):
            self._check(FALSE, error)
        return Ended()

    def refuse(self, error: BaseException) -> None:
        """Note that the function does not compile. Interpreting goes on, to find other causes."""
        if isinstance(error, AlreadyRefused):
            return
        text = str(error)
        is_task = self.options.process is None
        if isinstance(error, ChangesShared) and is_task and error.ADVICE not in text:
            text += f"; {error.ADVICE}"
        refusal = error if isinstance(error, RuleError) else RuleError(text, self.line)
        if refusal is not error:
            refusal.__cause__ = error
        self.refusals.append(refusal)

    def _check(self, passes: Node, error: Raised) -> None:
        payload: list[Node] = []
        self.faults.append(Fault(error.kind, error.line, self.describe(error.args, payload)))
        self.emit(Op.CHECK, "void", passes, *payload, detail=len(self.faults) - 1)
