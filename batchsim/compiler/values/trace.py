"""The state of one compilation: where code goes, what the lane's objects hold, what went wrong."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from batchsim.compiler.errors import Line, RuleError, Unsupported
from batchsim.compiler.ir.code import FALSE, Block, Builder, Function, Node
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.values.base import AlreadyRefused, Choice, Raised, Ref, Text, type_of
from batchsim.compiler.values.numbers import BOOL, Num, operand

# These are mistakes in any lane, so they are refused. Others are raised where a lane meets them.
MISTAKES = (TypeError, AttributeError, NameError, RecursionError)


class Ended(Exception):
    """The current path goes no further: it has raised, or left for a label."""


class Options(NamedTuple):
    exact: bool = False
    """Whether to call the C library for all but arithmetic."""
    narrows_floats: bool = False
    """Whether a float32 stays one where it meets Python's float, as in `math.sin`."""
    checks_bounds: bool = True
    """Whether users' indices, and the ranges of their numbers, are tested."""


class Fault(NamedTuple):
    """What a failed check raises. Its place in the trace's list is the number that it records."""

    kind: type[BaseException]
    line: Line | None
    template: Any
    """Of the exception's arguments, for `messages.rendered`."""


class Path(NamedTuple):
    """A point in the emitted code, and what is known there."""

    block: Block
    heap: dict[Ref, Any]
    known: dict[Any, dict[int, Any]]
    """KnownItems of arrays, by memory and offset, that need not be loaded."""

    def copy(self, block: Block) -> "Path":
        return Path(block, dict(self.heap), {key: dict(got) for key, got in self.known.items()})


@dataclass
class Findings:
    """What earlier attempts at a kernel have learnt. If one learns more, there is another."""

    by_reference: set[Any] = field(default_factory=set)
    """The sites at which a copy could be told from its original."""
    in_arena: set[Any] = field(default_factory=set)
    """Those whose arrays must outlast one round of a loop."""
    recursive: set[Any] = field(default_factory=set)
    """The functions that call themselves to a depth that depends on the lane."""
    homes: dict[Any, Any] = field(default_factory=dict)
    """For each site whose lists or objects lie in the arena, the form of their content."""
    widenings: int = 0

    def __len__(self) -> int:
        sites = self.by_reference, self.in_arena, self.recursive, self.homes
        return sum(map(len, sites)) + self.widenings


class Trace(Builder):
    """The interpreter gives it these, for the library's use."""

    call: Callable[..., Any]
    """`call(function, *args, **keywords)`, as a rule would."""
    special_method: Callable[[Any, str], Any]
    """Of an operator, where Python code defines it for the value. Otherwise None."""
    describe: Callable[[Any, list[Node]], Any]
    """Turns a message into a template, and lists the numbers that will fill it in."""
    arena: Any
    """Has `load` and `store`, for the content of a Ref with a `home`."""
    is_checked = True
    """Whether indices and the ranges of numbers are tested here."""
    wraps_indices = True
    """False in batchsim's own unchecked code, whose varying indices are never negative."""
    type_of = staticmethod(type_of)

    def __init__(self, entry: Function, scope: Any, options: Options, findings: Findings) -> None:
        super().__init__(entry)
        self.scope, self.options, self.findings = scope, options, findings
        self.heap: dict[Ref, Any] = {}
        self.known: dict[Any, dict[int, Any]] = {}
        self.frames: list[Any] = []
        self.exits: list[tuple[Any, Path, Any]] = []
        self.events: list[tuple[Any, ...]] = []
        """For `aliasing`."""
        self.sealed: list[Ref] = []
        """Objects of which a list in the arena holds a copy."""
        self.refusals: list[RuleError] = []
        self.faults: list[Fault] = [
            Fault(MemoryError, None, ("a rule's lists and arrays are too large",))
        ]
        self.faults.append(
            Fault(RuleError, None, ("this case did not compile: use compiled=False",))
        )
        self.loop_starts: list[int] = []
        self.rolled: set[Any] = set()
        self.tests: dict[Node, tuple[Any, ...]] = {}
        """For a flag: a Choice, and the tags that it may have if the flag is true, and if false."""
        self.constants: dict[int, Any] = {}
        self.fields: dict[str, Ref] = {}
        """The array that each of the lane's array fields is bound to."""
        self.columns: dict[Any, Any] = {}
        self.recursions: dict[Any, Any] = {}
        self.clock = self.wrote_anywhere = 0

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    @property
    def site(self) -> tuple[Any, ...]:
        """The current operation, through the calls that led to it."""
        return tuple((id(frame.program), frame.offset) for frame in self.frames)

    @property
    def is_recursive(self) -> bool:
        return "depth" in self.function.parameters

    @property
    def path(self) -> Path:
        return Path(self.block, self.heap, self.known)

    def resume(self, path: Path) -> None:
        self.block, self.heap, self.known = path

    def fork(self, condition: Any) -> tuple[Path, Path]:
        true, false = self.split(operand(condition, BOOL))
        return self.path.copy(true), self.path._replace(block=false)

    def leave(self, label: Any, value: Any = None) -> Ended:
        """Set the current path aside, until `control.arrive` is called for `label`."""
        self.exits.append((label, self.path, value))
        return Ended()

    def mark(self) -> Callable[[], None]:
        """Gives a function that takes back all that is done from now on."""
        path, length, emitted = self.path.copy(self.block), len(self.block.nodes), self.emitted
        logs: list[Any] = [self.exits, self.events, self.sealed, self.refusals]
        lengths, stack_bytes = list(map(len, logs)), self.function.stack_bytes

        def rewind() -> None:
            self.resume(path.copy(path.block))
            del self.block.nodes[length:]
            self.block.targets, self.block.passed = (), ()
            self.emitted, self.function.stack_bytes = emitted, stack_bytes
            for log, kept in zip(logs, lengths, strict=True):
                del log[kept:]

        return rewind

    @contextmanager
    def inside(self, function: Function) -> Iterator[None]:
        """Emit another function, and then go on with this one."""
        before = self.function, self.path, self.loop_starts
        self.function, self.loop_starts = function, []
        self.resume(Path(function.start, {}, {}))
        try:
            yield
        finally:
            self.function, path, self.loop_starts = before
            self.resume(path)

    def new(self, kind: Any, content: Any) -> Ref:
        self.heap[ref := Ref(kind, frozenset([self.site]))] = content
        self.events.append(("born", ref))
        return ref

    def placed(self, ref: Ref) -> Ref:
        """A new list or object, moved to the arena if it is to be changed inside another list."""
        if self.site in self.findings.homes:
            ref.home = self.site
            self.heap[ref] = self.arena.store(ref.home, self.heap[ref])
        return ref

    def read(self, ref: Ref) -> Any:
        if ref.home:
            return self.arena.load(ref.home, self.heap[ref])
        self.events.append(("read", ref))
        return self.heap[ref]

    def write(self, ref: Ref, content: Any) -> None:
        if ref.home:
            self.arena.store(ref.home, content, self.heap[ref])
            return
        self.unseal(ref)
        self.events.append(("write", ref))
        self.heap[ref] = content

    def seal(self, refs: Iterable[Any]) -> None:
        """Note that a list in the arena holds a copy of each, which a change would not reach."""
        for ref in refs:
            if isinstance(ref, Ref) and not ref.home:
                self.sealed.append(ref)
                self.events.append(("seal", ref))

    def unseal(self, ref: Ref) -> None:
        if ref in self.sealed:
            self.findings.homes = dict.fromkeys(ref.sites) | self.findings.homes
            raise Unsupported(
                f"this {ref.python_type.__name__} is in a list whose length varies, and cannot be "
                "changed there: replace it, or use an array"
            )

    def require(self, condition: Any, kind: type[Exception], *message: Any) -> None:
        """Raise `kind` in the lanes where `condition` is false."""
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

    def unknown(self) -> Num:
        """A condition that stands for a refused one."""
        return Num(self.emit(Op.FREEZE, "i1", FALSE), BOOL, True)

    def is_handled(self) -> bool:
        return any(frame.handler is not None for frame in self.frames)

    def throw(self, error: Raised | Choice) -> Ended:
        for frame in reversed(self.frames):
            if frame.handler is not None:
                return frame.catch(error)
        for tag, option in enumerate(error.options if isinstance(error, Choice) else ()):
            self._check(operand((error.tag ^ tag) > 0, BOOL), option)  # type: ignore
        if isinstance(error, Raised):
            self._check(FALSE, error)
        return Ended()

    def refuse(self, error: BaseException) -> None:
        if isinstance(error, AlreadyRefused):
            return
        refusal = error if isinstance(error, RuleError) else RuleError(str(error), self.line)
        if refusal is not error:
            refusal.__cause__ = error
        self.refusals.append(refusal)

    def _check(self, passes: Node, error: Raised) -> None:
        payload: list[Node] = []
        self.faults.append(Fault(error.python_type, error.line, self.describe(error.args, payload)))
        self.emit(Op.CHECK, "void", passes, *payload, detail=len(self.faults) - 1)
