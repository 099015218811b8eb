"""A function as text for people to read."""

from pathlib import Path

from batchsim.compiler.errors import Line
from batchsim.compiler.ir.code import Block, Buffer, External, Function, Node
from batchsim.compiler.ir.ops import ACCESSES, Op
from batchsim.support.text import printable


def function_text(function: Function) -> str:
    """One operation a line, with the user's line of Python wherever that changes."""
    names = _Names()
    parameters = ", ".join(f"%{name}: {node.type}" for name, node in function.parameters.items())
    lines = [f"function {function.name}({parameters}) -> {function.returns}"]
    blocks, latest = function.blocks(), None
    for block in blocks:
        names.of_block(block)
    for block in blocks:
        phis = ", ".join(f"{names.of(phi)}: {phi.type}" for phi in block.phis)
        lines.append(names.of_block(block) + (f"({phis}):" if phis else ":"))
        for node in block.nodes:
            if node.line != latest:
                lines.append(f"  # {_origin(latest := node.line)}")
            result = "" if node.type == "void" else f"{names.of(node)}: {node.type} = "
            lines.append(f"  {result}{node.op} {_operands(node, names)}")
        lines.append(f"  {_ending(block, names)}")
    return "\n".join(lines)


class _Names:
    """Numbers nodes, blocks and unnamed buffers in the order in which they are met."""

    def __init__(self) -> None:
        self._nodes: dict[Node, str] = {}
        self._blocks: dict[Block, str] = {}
        self._buffers: dict[Buffer, str] = {}

    def of(self, node: Node) -> str:
        if node.op is Op.CONSTANT:
            return "any" if node.detail is None else str(node.detail)
        if node.op is Op.PARAMETER:
            return f"%{node.detail}"
        if node.op is Op.GLOBAL:
            return node.detail
        if node.op is Op.FUNCTION:
            return node.detail.name
        return self._nodes.setdefault(node, f"%{len(self._nodes)}")

    def of_block(self, block: Block) -> str:
        return self._blocks.setdefault(block, f"block{len(self._blocks)}")

    def of_buffer(self, access: Node) -> str:
        buffer = access.detail
        if buffer.name:
            return printable(buffer.name)
        if buffer.base:
            return self.of(access.args[-1])
        return self._buffers.setdefault(buffer, f"{buffer.space}{len(self._buffers)}")


def _origin(line: Line | None) -> str:
    return str(Line(Path(line.file).name, line.number)) if line else "batchsim"


def _operands(node: Node, names: _Names) -> str:
    args, detail = [names.of(arg) for arg in node.args], node.detail
    if node.op in ACCESSES:
        place = f"{names.of_buffer(node)}[{args[0]}]"
        return f"{place}, {args[1]}" if node.op is Op.STORE else place
    if isinstance(detail, Function | External):
        return (
            f"{detail.name if isinstance(detail, Function) else detail.symbol}({', '.join(args)})"
        )
    return ("" if detail is None else f"{detail} ") + ", ".join(args)


def _ending(block: Block, names: _Names) -> str:
    targets, passed = map(names.of_block, block.targets), ", ".join(map(names.of, block.passed))
    if len(block.targets) == 2:
        return f"branch {passed}, {', '.join(targets)}"
    if block.targets:
        return f"jump {next(targets)}" + (f"({passed})" if passed else "")
    if not block.passed:
        return "fail"
    return "return" if block.passed[0].type == "void" else f"return {passed}"
