"""The ranges of a function's integers, which show that many guards and checks cannot fail.

LLVM finds much of this for scalar code, but little once the code is vectorised.
"""

import operator
from collections import Counter

from batchsim.compiler.ir.arrays.loops import NEXT_ITEM
from batchsim.compiler.ir.code import (
    FALSE,
    TRUE,
    Block,
    Buffer,
    Function,
    Node,
    Sources,
    Space,
    sources_of,
    substituted,
)
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.ir.types import element_of

Span = tuple[int, int]
"""The least and the greatest value, read as signed. Those of an i1 are 0 and 1."""

_WHOLE: dict[str, Span] = {f"i{n}": (-(2 ** (n - 1)), 2 ** (n - 1) - 1) for n in (8, 16, 32, 64)}
_WHOLE["i1"] = (0, 1)
_ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_WRITING = (Op.STORE, Op.ADDRESS)
_ORDERS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}


def drop_idle_guards(function: Function) -> bool:
    """Replace each test whose answer is known, and what it decides. Gives whether any was."""
    blocks = function.blocks()
    if not any(_may_be_idle(node) for block in blocks for node in block.nodes):
        return False
    spans, replaced = _Spans(), dict[Node, Node]()
    sources = sources_of(blocks)
    visited: set[Block] = set()
    items = _ItemSpans(blocks)
    for block in blocks:
        if block.phis and visited.issuperset(sources[block]):  # A loop's may have any value.
            for place, phi in enumerate(block.phis):
                if phi.type in _WHOLE:
                    spans[phi] = _union(*(spans[each.passed[place]] for each in sources[block]))
        elif len(before := sources[block]) == 1 and _is_round(before[0], block, sources):
            counter, limit = before[0].passed[0].args
            spans[counter] = 0, max(spans[limit][1] - 1, 0)
        for node in block.nodes:
            if replaced:
                node.args = substituted(node.args, replaced)
            if node.type in _WHOLE:
                spans[node] = items.loaded(node) or _span_of(node, spans)
            elif node.op is Op.STORE:
                items.note_store(node, spans)
            elif node.op is Op.ALLOCATE and spans[node.args[1]][0] >= 0:
                function.bounds[node] = spans[node.args[1]][1]
            if simpler := _simplified(node, spans):
                replaced[node] = simpler
        block.passed = substituted(block.passed, replaced)
        block.nodes = [node for node in block.nodes if not _always_passes(node)]
        visited.add(block)
    return bool(replaced)


class _Spans(dict[Node, Span]):
    def __missing__(self, node: Node) -> Span:
        low, high = _WHOLE[node.type]
        if node.op is not Op.CONSTANT or node.detail is None:
            return low, high
        number = (int(node.detail) - low) % (high - low + 1) + low
        return number, number


class _ItemSpans:
    """The ranges of the items in the function's own arrays, such as indices that it has found."""

    def __init__(self, blocks: list[Block]) -> None:
        self._spans: dict[Buffer, Span] = {}
        self._writes_left = Counter(
            node.detail for block in blocks for node in block.nodes if node.op in _WRITING
        )

    def note_store(self, store: Node, spans: _Spans) -> None:
        buffer, value = store.detail, store.args[1]
        if buffer.space not in (Space.STACK, Space.ARENA) or buffer.item not in _WHOLE:
            return
        if store.moves_one_item:
            span = spans[value]
        elif value.op is Op.AT_MOST and element_of(value.type) == buffer.item:
            span = 0, max(spans[value.args[1]][1], 0)
        else:
            return
        self._spans[buffer] = _union(self._spans.get(buffer, span), span)
        self._writes_left[buffer] -= 1

    def loaded(self, node: Node) -> Span | None:
        """Known once every store has been seen, unless the array's address is taken."""
        is_item = node.op is Op.LOAD and node.moves_one_item
        return (
            self._spans.get(node.detail) if is_item and not self._writes_left[node.detail] else None
        )


def _is_round(header: Block, block: Block, sources: Sources) -> bool:
    """Whether `block` starts the body of a loop over an array's items."""
    if len(header.phis) != 1 or header.targets[0] is not block or len(header.targets) != 2:
        return False
    is_tested = header.passed[0].op is Op.COMPARE and header.passed[0].args[0] is header.phis[0]
    return is_tested and any(each.passed[0].detail == NEXT_ITEM for each in sources[header])


def _may_be_idle(node: Node) -> bool:
    is_call = node.op is Op.LIBRARY and isinstance(node.detail, Function)
    return is_call or node.op in (Op.GUARDED, Op.AT_MOST) or node.detail == NEXT_ITEM


def _always_passes(node: Node) -> bool:
    return node.op in (Op.CHECK, Op.GUARD, Op.GUARDED) and node.args[0] is TRUE


def _simplified(node: Node, spans: _Spans) -> Node | None:
    if node.op is Op.GUARDED and node.args[0] is TRUE:
        return node.args[1]
    if node.op is Op.LIBRARY and node.args[0] is FALSE:
        return node.args[1]
    if node.op is Op.SELECT and node.args[0] in (TRUE, FALSE):
        return node.args[1 if node.args[0] is TRUE else 2]
    if node.type == "i1" and spans[node] != (0, 1):
        return TRUE if spans[node][0] else FALSE
    return None


def _union(*spans: Span) -> Span:
    return min(low for low, _ in spans), max(high for _, high in spans)


def _span_of(node: Node, spans: _Spans) -> Span:
    whole, found = _WHOLE[node.type], None
    if node.op is Op.SELECT:
        found = _union(spans[node.args[1]], spans[node.args[2]])
    elif node.op is Op.AT_MOST:
        found = 0, max(min(spans[arg][1] for arg in node.args), 0)
    elif node.op is Op.MATH and node.detail == "umin" and spans[node.args[1]][0] >= 0:
        (low, high), limit = spans[node.args[0]], spans[node.args[1]][1]
        found = 0, limit if low < 0 else min(high, limit)
    elif node.op is Op.GUARDED:
        found = spans[node.args[1]]
    elif node.op is Op.CAST and node.args[0].type in _WHOLE:
        found = _cast(node, spans[node.args[0]])
    elif node.op is Op.BINARY:
        found = _binary(node.detail, spans[node.args[0]], spans[node.args[1]])
    elif node.op is Op.COMPARE and node.args[0].type in _WHOLE and node.args[0].type != "i1":
        found = _comparison(node.detail[5:], spans[node.args[0]], spans[node.args[1]])
    elif node.op is Op.FITS:
        exact = _binary(node.detail, spans[node.args[0]], spans[node.args[1]])
        found = (1, 1) if _lies_in(exact, _WHOLE["i64"]) else None
    return found if found and _lies_in(found, whole) else whole


def _lies_in(span: Span | None, outer: Span) -> bool:
    return span is not None and outer[0] <= span[0] and span[1] <= outer[1]


def _cast(node: Node, given: Span) -> Span | None:
    source = node.args[0].type
    if node.detail == "zext" and given[0] < 0:
        return 0, 2 * _WHOLE[source][1] + 1
    keeps_value = node.detail in ("zext", "trunc") or (node.detail == "sext" and source != "i1")
    return given if keeps_value else None


def _binary(name: str, a: Span, b: Span) -> Span | None:
    """Of the exact result. If that lies outside the type's range, the instruction wraps."""
    if name in _ARITHMETIC:
        corners = [_ARITHMETIC[name](x, y) for x in a for y in b]
        return min(corners), max(corners)
    are_natural = a[0] >= 0 and b[0] >= 0
    if name == "and":
        highest = [high for low, high in (a, b) if low >= 0]
        both_set = a == b == (1, 1)
        return (int(both_set), min(highest)) if highest else None
    if name in ("or", "xor") and are_natural:
        if a[0] == a[1] and b[0] == b[1]:
            return (a[0] | b[0],) * 2 if name == "or" else (a[0] ^ b[0],) * 2
        return max(a[0], b[0]) if name == "or" else 0, 2 ** max(a[1], b[1]).bit_length() - 1
    if name in ("shl", "ashr") and b[0] >= 0 and b[1] < 64:
        corners = [x << y if name == "shl" else x >> y for x in a for y in b]
        return min(corners), max(corners)
    if name == "lshr" and a == _WHOLE["i64"] and b[0] > 0 and b[1] < 64:
        return 0, (2**64 - 1) >> b[0]
    if name == "srem" and b[0] > 0:
        return 0 if a[0] >= 0 else 1 - b[1], b[1] - 1
    if name == "sdiv" and b[0] > 0:
        return min(a[0] // b[0], 0), max(a[1] // b[0], 0)
    return None


def _comparison(test: str, a: Span, b: Span) -> Span | None:
    if test in ("eq", "ne"):
        if a[1] < b[0] or b[1] < a[0]:
            return (int(test == "ne"),) * 2
        return (int(test == "eq"),) * 2 if a[0] == a[1] == b[0] == b[1] else None
    if test[0] == "u" and min(a[0], b[0]) < 0:
        return None
    answers = [int(_ORDERS[test[1:]](x, y)) for x in a for y in b]
    return min(answers), max(answers)
