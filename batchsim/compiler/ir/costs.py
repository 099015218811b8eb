"""Whether vectorising a function pays, and how many rows to run at a time.

Costs are for one row, in simple operations on one number. They are rough fits to measurements.
"""

from collections.abc import Iterator

from batchsim.compiler.backend.machine import vector_registers
from batchsim.compiler.ir.code import Block, Buffer, Function, Node, Space
from batchsim.compiler.ir.flow import Loop
from batchsim.compiler.ir.obstacles import obstacles
from batchsim.compiler.ir.ops import GUARDING, INTEGER_DIVISIONS, Op
from batchsim.compiler.ir.types import FLOATS, element_bytes
from batchsim.compiler.ir.vectors.divergence import Divergence
from batchsim.compiler.ir.vectors.dominance import Part

_FLOAT = 1.6  # Work on floats mostly waits for the operation before.
_UNIFORM = 0.4  # Counters and indices, which LLVM simplifies.
_DIVISION = 3.0
_LIBRARY_CALL = 100.0
_BRANCH = 5.0  # One that rows take differently, which the processor may guess wrongly.
_CALL, _CALL_IN_VECTORS = 8.0, 1.3  # Of the function itself.
_ON_REGISTER = 1.6  # An operation on a whole register, with its share of masks and spills.
_NARROWEST = 5  # In bytes. Narrower numbers do not fill their registers.
_WIDEST_REGISTER = 32  # In bytes. Wider ones speed up the loops within a row too.
_GATHER = 10.0
_TRANSPOSING, _TRANSPOSING_NARROW = 2.25, 6.0  # For each item of a row, either way.

_IN_ROW = 0.6  # What is left of the cost of a plain loop, which LLVM vectorises within a row.
_ROUNDS = 5  # Assumed of a loop whose rounds are not known.
_TAKEN = 0.8  # How often a side of a branch is taken. Long sides count most, and are the usual.
_LEAST_SHARE = 0.5  # Of the rows, where a vector runs. What follows many early returns is not rare.
_LEAST_GAIN = 1.25  # Vectors take longer to compile, and the estimate is rough.
_LONG, _LEAST_GAIN_IF_LONG = 8000, 2.0  # With so many operations, they take seconds longer.

# Short code, or code with a small share of doubles, gets wider vectors: one register at a time
# would wait on itself.
_SHORT, _DOUBLES, _WIDTHS = 600, 0.3, (16, 8)
_CACHED_BYTES = 16_000  # Narrower vectors keep a rule's arrays in the first-level cache.


def width_for(function: Function) -> int:
    """How many rows to run at a time."""
    if any(obstacles(function)):
        return 1
    flow = Divergence(function)
    nodes = [node for block in flow.blocks for node in block.nodes if node.op not in GUARDING]
    if _gain(flow) < (_LEAST_GAIN_IF_LONG if len(nodes) > _LONG else _LEAST_GAIN):
        return 1
    has_doubles = sum(node.type == "double" for node in nodes) > len(nodes) * _DOUBLES
    width = _WIDTHS[len(nodes) > _SHORT and has_doubles]
    least = 4 if has_doubles and vector_registers()[1] <= 32 else 8  # To fill a register.
    held = sum(_bytes_in(buffer) for buffer in flow.varying if isinstance(buffer, Buffer))
    while width * held > _CACHED_BYTES and width > least:
        width //= 2
    return width


def gain_of(function: Function) -> float:
    """About how many times faster it would run in vectors, if it had no obstacles."""
    return _gain(Divergence(function))


def _gain(flow: Divergence) -> float:
    alone, together = _CALL, _CALL_IN_VECTORS + _transposing(flow)
    register = min(vector_registers()[1], _WIDEST_REGISTER)
    for block, runs, runs_together in _runs(flow):
        is_plain = _is_in_plain_loop(block, flow)
        for node in block.nodes:
            if node.op not in GUARDING:
                in_row, in_vector = _costs(node, block, flow, register)
                alone += runs * in_row * (_IN_ROW if is_plain else 1)
                together += (runs if node.is_library_call else runs_together) * in_vector
        if len(block.targets) == 2 and not flow.is_uniform(block.passed[0], block):
            alone += runs * _BRANCH
    return alone / together


def _costs(node: Node, block: Block, flow: Divergence, register: int) -> tuple[float, float]:
    """In code for one row, and in vectors whose registers have so many bytes."""
    if node not in flow.varying:  # Outside a loop, LLVM works it out once for all rows.
        return (_UNIFORM, _UNIFORM / 8) if flow.tree.loops[block] else (0, 0)
    if node.is_library_call:
        return _LIBRARY_CALL, _LIBRARY_CALL
    if node.op in (Op.LOAD, Op.STORE) and not flow.is_uniform(node.args[0], block):
        return 1, _GATHER
    if node.detail in INTEGER_DIVISIONS or node.op is Op.MULTIPLY_HIGH:
        return _DIVISION, _DIVISION  # Vectors have no such instruction.
    cost = _DIVISION if node.detail in ("fdiv", "sqrt") else 1
    size = element_bytes(node.args[1].type if node.op in (Op.STORE, Op.COMPARE) else node.type)
    in_vector = cost * _ON_REGISTER * max(size, _NARROWEST) / register
    return cost * (_FLOAT if node.type in FLOATS and node.op is not Op.LOAD else 1), in_vector


def _transposing(flow: Divergence) -> float:
    """Of turning rows into vectors and back. One that all rows only write need not be read."""
    moves: set[tuple[Buffer, Op]] = set()
    for block in flow.blocks:
        for node in block.nodes:
            if node.op in (Op.LOAD, Op.STORE) and node.detail.space is Space.ROW:
                is_blended = flow.leaders[block] is not flow.tree.root
                moves |= {(node.detail, node.op), (node.detail, Op.LOAD if is_blended else node.op)}
    return sum(
        size * (_TRANSPOSING_NARROW if element_bytes(row.item) < 4 else _TRANSPOSING)
        for row, _ in moves
        if (size := row.size or 0) > 1
    )


def _runs(flow: Divergence) -> Iterator[tuple[Block, float, float]]:
    """Each block, with how often it is taken to run for a row, and for a vector of rows."""
    tree = flow.tree
    runs: dict[Part, tuple[float, float]] = {}
    for part in tree.parts:
        parent = tree.parents.get(part, part)
        alone, together = runs.get(parent, (1.0, 1.0))
        if loop := tree.headed.get(part):
            rounds = _most_rounds(loop) if loop in flow.steady else min(_most_rounds(loop), _ROUNDS)
            alone, together = alone * rounds, together * rounds
        elif part not in tree.rejoined and parent not in tree.headed:
            # The first branch is the engine's, on whether a lane is idle.
            alone *= 1 if flow.leaders[parent] is tree.root else _TAKEN
            together *= _TAKEN if flow.is_decided(part) else 1
            alone = max(alone, together * _LEAST_SHARE)
        runs[part] = alone, together
        if isinstance(part, Block):
            yield part, alone, together


def _most_rounds(loop: Loop[Block]) -> int:
    """The constant that its header compares a counter with, or else a guess."""
    header = loop.header
    test = header.passed[0] if len(header.targets) == 2 else None
    if test and test.op is Op.COMPARE and test.args[0] in header.phis:
        limit = test.args[1]
        if limit.op is Op.CONSTANT and limit.type == "i64" and limit.detail > 0:
            return int(limit.detail)
    return _ROUNDS


def _is_in_plain_loop(block: Block, flow: Divergence) -> bool:
    """Whether it is the whole body of a loop that counts, and calls and checks nothing."""
    loops = flow.tree.loops[block]
    is_body = bool(loops) and loops[-1] in flow.steady and loops[-1].body == [block]
    return is_body and not any(node.op in (Op.LIBRARY, Op.CHECK) for node in block.nodes)


def _bytes_in(buffer: Buffer) -> int:
    return (buffer.size or 0) * element_bytes(buffer.item)
