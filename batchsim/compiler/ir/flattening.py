"""Making one branch of a chain of tests, in code that runs one row at a time.

Each lane goes its own way, so the processor often guesses a rule's branch wrongly, and that costs
more than running a few operations in vain. LLVM seldom removes such a branch, since it may not
load, store or check ahead of the test. A lone branch stays: running both its arms lost more often
than it gained.
"""

from collections import Counter

from batchsim.compiler.ir.code import FALSE, TRUE, Block, Builder, Function, Node, Space
from batchsim.compiler.ir.flow import Loop
from batchsim.compiler.ir.ops import ELEMENTWISE, Op
from batchsim.compiler.ir.speculation import cost_of, emit_under

_WRONG_GUESS = 20  # In operations. One costs more, but many branches do follow a pattern.


def flatten(function: Function) -> None:
    """For a pruned function. The innermost branches go first."""
    _Flattener(function).run()


class _Flattener(Builder):
    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self.blocks = function.blocks()
        self.sources = Counter(target for block in self.blocks for target in block.targets)
        self.headers = _headers(function.order())
        self.replaced: dict[Node, Node] = {}

    def run(self) -> None:
        for block in reversed(self.blocks[1:]):  # Later passes still append to the prologue.
            self._absorb(block)
            while self._is_plain_branch(block) and self._join_tests(block):
                self._absorb(block)
        for block in self.function.blocks():
            block.passed = tuple(map(self._current, block.passed))
            for node in block.nodes:
                node.args = tuple(map(self._current, node.args))

    def _current(self, node: Node) -> Node:
        while node in self.replaced:
            node = self.replaced[node]
        return node

    def _absorb(self, block: Block) -> None:
        """Take in the blocks that only this one jumps to, and pass over those that do nothing."""
        while len(block.targets) == 1:
            (after,) = block.targets
            if self.sources[after] == 1:
                self.replaced.update(zip(after.phis, block.passed, strict=True))
                block.nodes += after.nodes
            elif after.nodes or after.phis or len(after.targets) != 1 or after in self.headers:
                return
            else:
                self.sources[after] -= 1
                self.sources[after.targets[0]] += 1
            block.targets, block.passed = after.targets, after.passed
            block.is_one_test = after.is_one_test

    def _is_plain_branch(self, block: Block) -> bool:
        """A loop's own test stays as it is, so that LLVM can count the rounds."""
        if len(block.targets) != 2 or block in self.headers or _is_settled(block.passed[0]):
            return False
        if not all(self.sources[arm] == 1 and not arm.is_rare for arm in block.targets):
            return False
        for arm in block.targets:
            self._absorb(arm)
        return True

    def _join_tests(self, block: Block) -> bool:
        """`if a and b`, `if a or b` and `elif`: branch once, for the arm that must stay apart."""
        for outer in (0, 1):
            middle, other = block.targets[outer], block.targets[1 - outer]
            for inner in (0, 1) if self._is_plain_branch(middle) else ():
                apart, rest = middle.targets[inner], middle.targets[1 - inner]
                if not _meet(other, rest):
                    continue
                first, second = self._current(block.passed[0]), self._current(middle.passed[0])
                p, q = abs(outer - _odds(first)), abs(inner - _odds(second))
                saved = _risk(p) + p * _risk(q) - _risk(p * q)
                if not _pays(saved, (1 - p, middle), (1 - p, rest), (p * (1 - q), other)):
                    continue
                self.block = block
                first = self._negated(first) if outer else first
                emit_under(self, first, middle.nodes)
                second = self._negated(second) if inner else second
                block.passed = (self._choose(first, second, FALSE),)
                block.targets, block.is_one_test = (apart, Block()), True
                self.sources[block.targets[1]] = 1
                self._run_both(block.targets[1], first, rest, other)
                return True
        return False

    def _run_both(self, block: Block, test: Node, yes: Block, no: Block) -> None:
        self.block = block
        emit_under(self, test, yes.nodes)
        emit_under(self, self._negated(test), no.nodes)
        pairs = zip(map(self._current, yes.passed), map(self._current, no.passed), strict=True)
        self.jump(yes.targets[0], *(a if a is b else self._choose(test, a, b) for a, b in pairs))
        self.sources[yes.targets[0]] -= 1

    def _choose(self, test: Node, chosen: Node, otherwise: Node) -> Node:
        return self.emit(Op.SELECT, chosen.type, test, chosen, otherwise)

    def _negated(self, test: Node) -> Node:
        return self.binary("xor", test, TRUE)


def _headers(order: list[Block | Loop[Block]]) -> set[Block]:
    loops = [part for part in order if isinstance(part, Loop)]
    return {loop.header for loop in loops}.union(*(_headers(loop.body) for loop in loops))


def _is_settled(node: Node, depth: int = 5) -> bool:
    """Whether it depends on settings alone. A branch on it is never guessed wrongly."""
    if node.op is Op.LOAD:
        is_shared = node.detail.is_setting or node.detail.space is Space.SHARED
        return is_shared and node.args[0].op is Op.CONSTANT
    if node.op in ELEMENTWISE and depth:
        return all(_is_settled(arg, depth - 1) for arg in node.args)
    return node.op is Op.CONSTANT


def _meet(first: Block, second: Block) -> bool:
    return len(first.targets) == 1 and first.targets == second.targets


def _pays(saved: float, *arms: tuple[float, Block]) -> bool:
    """Whether `saved` wrong guesses outweigh the arms, each with how often it would run in vain."""
    left = saved * _WRONG_GUESS
    for share, arm in arms:
        for node in arm.nodes:
            if (cost := cost_of(node)) is None or (left := left - share * cost) < 0:
                return False
    return left > 0


def _risk(odds: float) -> float:
    """How often a test is guessed wrongly, if it holds so often and follows no pattern."""
    return min(odds, 1 - odds)


def _odds(test: Node, depth: int = 6) -> float:
    """A guess at how often a test holds, or a number is not zero. Equality is seldom met."""
    if test.op is Op.CONSTANT:
        return float(bool(test.detail))
    if not depth:
        return 0.5
    if test.op is Op.SELECT and test.args[2].op is Op.CONSTANT:
        p, chosen, otherwise = (_odds(arg, depth - 1) for arg in test.args)
        return p * chosen + (1 - p) * otherwise
    if test.op is Op.BINARY and test.type == "i1" and test.detail in ("and", "or", "xor"):
        p, q = (_odds(arg, depth - 1) for arg in test.args)
        return {"and": p * q, "or": p + q - p * q, "xor": p + q - 2 * p * q}[test.detail]
    if test.op is Op.COMPARE and test.detail[-2:] in ("eq", "ne"):
        a, b = test.args
        equal = 0.125
        if b.op is Op.CONSTANT:
            equal = 0.25 if b.detail else 1 - _odds(a, depth - 1)
        return equal if test.detail.endswith("eq") else 1 - equal
    return 0.5
