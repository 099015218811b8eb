"""Whether vectorising a function pays."""

from collections.abc import Iterator

from batchsim.compiler.ir.code import OWN_SPACES, Block, Buffer, Function, Node, Space
from batchsim.compiler.ir.flow import Loop
from batchsim.compiler.ir.obstacles import obstacles
from batchsim.compiler.ir.ops import GUARDING, Op
from batchsim.compiler.ir.types import FLOATS, element_bytes

# Short code and float32 get wider vectors: one register at a time would wait on itself.
_SHORT, _WIDTHS = 600, (16, 8)
_ROUNDS = 6  # Assumed of any loop.


def width_for(function: Function) -> int:
    """How many rows to run at a time.

    Floats gain most. Loops over integers gain nothing, since LLVM vectorises those within a row.
    Against that stand turning rows into vectors, and fetching items one by one.
    """
    if any(obstacles(function)):
        return 1
    varying: set[Node] = set()
    rows: set[tuple[Buffer, Op]] = set()
    gain, count, doubles = 0.0, 0, 0
    for node, weight in _weighted(function.order()):
        count += node.op not in GUARDING
        doubles += {"double": 1, "float": -1}.get(node.type, 0)
        buffer = node.detail if node.op in (Op.LOAD, Op.STORE) else None
        is_own = buffer is not None and buffer.space in OWN_SPACES
        if is_own or not varying.isdisjoint(node.args) or (node.op is Op.PHI and weight == 1):
            varying.add(node)
        if node.op in GUARDING:
            continue
        if buffer is None:
            gain += (weight if node.type in FLOATS else 0.25 * (weight == 1)) * (node in varying)
        elif node.args[0] in varying:
            gain -= weight * (1 if element_bytes(buffer.item) > 2 else 3)
        elif buffer.space is Space.ROW and (buffer, node.op) not in rows:
            rows.add((buffer, node.op))
            gain += 1 if buffer.size <= 4 else -buffer.size * (0.7 if buffer.item in FLOATS else 1)
    return _WIDTHS[count > _SHORT and doubles > 0] if gain > 0 else 1


def _weighted(order: list[Block | Loop[Block]], weight: int = 1) -> Iterator[tuple[Node, int]]:
    """Each node, with how often it is taken to run."""
    for part in order:
        if isinstance(part, Loop):
            yield from _weighted([part.header, *part.body], weight * _ROUNDS)
        else:
            yield from ((node, weight) for node in (*part.phis, *part.nodes))
