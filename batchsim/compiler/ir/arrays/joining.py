"""Joining the loops of operations that work item by item.

`a * b + c` is emitted as two loops, with an array between them. Where that array has one reader,
the reader can work out each item as it needs it, and the first loop and the array go.

This relies on no item being read before it is written: even `np.empty` writes zeros. So an array's
only store has written every item that its reader takes.
"""

from collections.abc import Iterable
from dataclasses import replace

from batchsim.compiler.ir.arrays.loops import (
    ItemLoop,
    copied,
    loops_of,
    usual,
)
from batchsim.compiler.ir.code import Block, Buffer, Function, Node, Sources, Space, substituted
from batchsim.compiler.ir.ops import ACCESSES, SLOW_INSTRUCTIONS, Op

_MAY_WRITE = (Op.STORE, Op.CALL, Op.ATOMIC)
_MOST_NODES, _MOST_BETWEEN = 400, 2000  # In a joined loop, and between two that are to be joined.
_MOST_REPEATED = 6  # Operations, where a reader takes several items in each round.
_SLOW_COST = 8  # In operations.


def join_loops(function: Function) -> bool:
    """Gives whether any were joined. That leaves unused code."""
    blocks, sources, loops = loops_of(function)
    if len(loops) < 2:
        return False
    by_body, has_joined = {loop.body: loop for loop in loops}, False
    uses = _BufferUses(blocks)
    for writer in reversed(loops):
        stores = [node for node in writer.body.nodes if node.op is Op.STORE]
        if len(stores) != 1 or stores[0].args[0] is not writer.counter:
            continue
        store, array = stores[0], stores[0].detail
        others = {node: block for node, block in uses.accesses[array].items() if node is not store}
        readers = {by_body.get(block) for block in others.values()}
        if len(readers) != 1 or (reader := readers.pop()) in (None, writer):
            continue
        assert reader is not None
        if not uses.is_private(array) or any(node.type != store.args[1].type for node in others):
            continue
        if _pays(writer, reader, others) and _is_safe(writer, reader, others, sources, uses):
            _join(writer, store, reader, uses)
            has_joined = True
    return has_joined


class _BufferUses:
    """Where each buffer is used."""

    def __init__(self, blocks: list[Block]) -> None:
        self.accesses: dict[Buffer, dict[Node, Block]] = {}
        self._passed_on: set[Node | Buffer] = set()
        for block in blocks:
            self._passed_on.update(block.passed)
            for node in block.nodes:
                is_access = node.op in ACCESSES
                if is_access:
                    self.accesses.setdefault(node.detail, {})[node] = block
                if node.op is Op.ADDRESS:
                    self._passed_on.add(node.detail)
                self._passed_on.update(
                    node.args[:-1] if is_access and node.detail.base else node.args
                )

    def is_private(self, buffer: Buffer) -> bool:
        """Whether no pointer can lead to it."""
        is_own = buffer.space in (Space.STACK, Space.ARENA)
        return is_own and self._passed_on.isdisjoint((buffer, buffer.base))

    def may_change(self, node: Node, buffer: Buffer) -> bool:
        if node.op is Op.STORE and node.detail is buffer:
            return True
        if buffer.space in (Space.CONSTANT, Space.SHARED) or self.is_private(buffer):
            return False
        if node.op is not Op.STORE:
            return True
        other = node.detail
        if Space.POINTER in (buffer.space, other.space):
            return not self.is_private(other)
        is_alike = (other.space, other.name) == (buffer.space, buffer.name)
        return is_alike and other.space is not Space.STACK


def _pays(writer: ItemLoop, reader: ItemLoop, loads: Iterable[Node]) -> bool:
    indices, steps = {load.args[0] for load in loads}, reader.steps()
    if reader.siblings is not writer.siblings or not all(steps.get(index) for index in indices):
        return False
    if len(reader.body.nodes) + len(writer.body.nodes) * len(indices) > _MOST_NODES:
        return False
    own = writer.steps()
    work = sum(
        _SLOW_COST if node.op is Op.LIBRARY or node.detail in SLOW_INSTRUCTIONS else 1
        for node in writer.body.nodes
        if node.op not in ACCESSES and own.get(node, 0) is None
    )
    items = {_unbroadcast(index) for index in indices}
    if work * (len(items) - 1) > _MOST_REPEATED:
        return False
    if writer.calls_library() or reader.calls_library():
        both = replace(reader, body=Block([*reader.body.nodes, *writer.body.nodes[:-2]]))
        if not both.can_run_again():
            return False
    return writer.runs_in_vectors() and (not work or reader.runs_in_vectors())


def _unbroadcast(index: Node) -> Node:
    while index.detail == "mul" and usual(index.args[1]).detail == 1:
        index = index.args[0]
    return index


def _is_safe(
    writer: ItemLoop,
    reader: ItemLoop,
    loads: Iterable[Node],
    sources: Sources,
    uses: _BufferUses,
) -> bool:
    """Whether every way to the reader passes the writer, and leaves what that read as it was."""
    between, seen, count = [*reader.before], {writer.header, *reader.before}, 0
    for block in between:
        if not sources[block] or (count := count + len(block.nodes) + 1) > _MOST_BETWEEN:
            return False
        between += (earlier := [each for each in sources[block] if each not in seen])
        seen.update(earlier)
    inputs = [node for node in writer.body.nodes if node.op is Op.LOAD]
    for node in (node for block in (*between, reader.body) for node in block.nodes):
        for read in inputs if node.op in _MAY_WRITE else ():
            if uses.may_change(node, read.detail):
                # As in `x += x * 2`, a round may replace the very item that it has read.
                is_last = node in reader.body.nodes[-2:] and node.detail is read.detail
                indices = {node.args[0], *(load.args[0] for load in loads)} if is_last else None
                if indices != {reader.counter} or read.args[0] is not writer.counter:
                    return False
    return True


def _join(writer: ItemLoop, store: Node, reader: ItemLoop, uses: _BufferUses) -> None:
    recipe = [node for node in writer.body.nodes if node not in (store, *writer.body.passed)]
    items: dict[Node, Node] = {}
    replaced: dict[Node, Node] = {}
    nodes = []
    for node in reader.body.nodes:
        node.args = substituted(node.args, replaced)
        if node.op is not Op.LOAD or node.detail is not store.detail:
            nodes.append(node)
            continue
        if (index := node.args[0]) not in items:
            made = {writer.counter: index}
            nodes += (copies := copied(recipe, made))
            (items[index],) = substituted(store.args[1:2], made)
            for copy in (copy for copy in copies if copy.op is Op.LOAD):
                uses.accesses[copy.detail][copy] = reader.body
        replaced[node] = items[index]
    for node in (node for node in recipe if node.op is Op.LOAD):
        del uses.accesses[node.detail][node]
    reader.body.nodes, writer.body.nodes = nodes, list(writer.body.passed)
