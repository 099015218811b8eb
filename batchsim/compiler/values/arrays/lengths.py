"""What is known of lengths that vary. It saves tests, and lets loops over arrays be joined."""

from batchsim.compiler.context import trace
from batchsim.compiler.ir.code import Node
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.numbers import INT, Num, Size, operand, pick

_REPEATABLE = (Op.BINARY, Op.COMPARE, Op.CAST, Op.SELECT, Op.AT_MOST, Op.GUARDED)
_MOST_COMPARED = 64  # Operations.
_STRETCH = "stretch"  # Marks the SELECT that chooses between two lengths which broadcast.


def at_most(length: Size, limit: Size) -> Size:
    """`length`, which the caller knows to lie between 0 and `limit`."""
    if not isinstance(length, Num):
        return length
    return Num(trace().emit(Op.AT_MOST, "i64", length.node, operand(limit, INT)), INT, True)


def is_same_length(a: Size, b: Size) -> bool:
    """Whether they are certainly equal, as the lengths of `x[:n]` and `y[:n]` are."""
    if not (isinstance(a, Num) and isinstance(b, Num)):
        return not (isinstance(a, Num) or isinstance(b, Num)) and a == b
    return _are_equal(a.node, b.node)


def _are_equal(a: Node, b: Node) -> bool:
    pairs = [(a, b)]
    for x, y in pairs:
        if x is y:
            continue
        is_alike = (x.op, x.type) == (y.op, y.type) and x.op in (Op.CONSTANT, *_REPEATABLE)
        if not is_alike or len(pairs) > _MOST_COMPARED:
            return False
        if x.detail != y.detail and x.op is not Op.GUARDED:  # Each has its own fault's number.
            return False
        pairs += [pair for pair in zip(x.args, y.args, strict=True) if pair not in pairs]
    return True


def stretched(a: Num, b: Num) -> Num:
    """The length that these broadcast to. The caller has checked that they do."""
    result = pick(equal(a, 1), b, a)
    result.node.detail = _STRETCH
    return result


def covers(length: Size, other: Size) -> bool:
    """Whether `other` is known to broadcast to `length`."""
    if not (isinstance(length, Num) and isinstance(other, Num)):
        return is_same_length(length, other)
    own = _sources(length.node)
    return all(any(_are_equal(x, y) for x in own) for y in _sources(other.node))


def _sources(length: Node) -> list[Node]:
    """The lengths that were broadcast to this one."""
    found = [length]
    for node in found:
        found += [arg for arg in node.args[1:] if node.detail == _STRETCH and arg not in found]
    return [node for node in found if node.detail != _STRETCH]
