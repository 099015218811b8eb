"""Writing a policy's network as an ONNX file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from batchsim._version import __version__
from batchsim.engine.storage.observations import Part
from batchsim.learn.nn.graph import Operand, Tensor
from batchsim.learn.policy.network import PolicyNetwork
from batchsim.support.extras import require
from batchsim.support.files import PathLike, atomic_write, check_ending

_OPSET, _IR_VERSION, _FORMAT = 18, 8, 1
_MASK, _ACTIONS = "action_mask", "actions"


def save_onnx(
    path: PathLike, network: PolicyNetwork, masked: bool, properties: Mapping[str, str]
) -> None:
    """The model takes an action mask if it is `masked`. `properties` become its metadata."""
    check_ending(path, "an ONNX model", (".onnx", ".pb"))
    onnx = require("onnx", "export", "Exporting to ONNX")
    helper, spaces, mask = onnx.helper, network.spaces, _MASK if masked else None

    def type_of(dtype: Any) -> int:
        return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def port(name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
        return helper.make_tensor_value_info(name, type_of(dtype), ["batch", *shape])

    parts = spaces.observation.parts
    results = [".".join(filter(None, (_ACTIONS, name))) for name in spaces.action.nesting.names()]
    names = [_input_name(part, taken=("", mask, *results)) for part in parts]
    inputs = [port(name, part.dtype, part.shape) for name, part in zip(names, parts, strict=True)]
    if mask:
        inputs.append(port(mask, bool, (network.mask_size(),)))
    graph = network.to_graph(names, mask)

    def tensor_of(operand: Operand) -> Tensor:
        if isinstance(operand, Tensor):
            return operand
        array = np.array(operand, np.int64 if isinstance(operand, list) else np.float32)
        return graph.constant(f"constant{len(graph.constants)}", array)

    nodes, renamed = [], dict(zip(graph.outputs, results, strict=True))
    for operator, operands, given, result in graph.nodes:
        attributes = given | ({"to": type_of(given["to"])} if "to" in given else {})
        named = [renamed.get(result, result)]
        nodes.append(helper.make_node(operator, map(tensor_of, operands), named, **attributes))

    acted = zip(results, spaces.action.parts, strict=True)
    outputs = [port(name, part.dtype, part.shape) for name, part in acted]
    constants = [onnx.numpy_helper.from_array(each, name) for name, each in graph.constants.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "policy", inputs, outputs, constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        model_version=_FORMAT,
        producer_name="batchsim",
        producer_version=__version__,
    )
    helper.set_model_props(model, properties)
    with atomic_write(path) as stream:
        stream.write(model.SerializeToString())


def _input_name(part: Part, taken: tuple[str | None, ...]) -> str:
    if part.key is None:
        return "observations"
    is_index = isinstance(part.path[0], int)
    return f"observations.{part.key}" if is_index or part.key in taken else part.key
