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
_MASK, _ACTIONS, _STATE = "action_mask", "actions", "state"


def save_onnx(
    path: PathLike, network: PolicyNetwork, probabilities: bool, properties: Mapping[str, str]
) -> None:
    """`properties` become the model's metadata."""
    check_ending(path, "an ONNX model", (".onnx", ".pb"))
    onnx = require("onnx", "export", "Exporting to ONNX")
    helper, spaces, mask = onnx.helper, network.spaces, _MASK if network.masked else None

    def type_of(dtype: Any) -> int:
        return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def port(name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
        return helper.make_tensor_value_info(name, type_of(dtype), ["batch", *shape])

    parts = spaces.observation.parts
    results = [".".join(filter(None, (_ACTIONS, name))) for name in spaces.action.nesting.names()]
    pairs = zip(results, spaces.action.parts, strict=True)
    outputs, more = [port(name, part.dtype, part.shape) for name, part in pairs], []
    if mask:
        more.append(port(mask, bool, (network.mask_size(),)))
    if network.state_size:
        more.append(port(_STATE, np.float32, (network.state_size,)))
        outputs.append(port(f"next_{_STATE}", np.float32, (network.state_size,)))
    if probabilities:
        outputs.append(port("probabilities", np.float32, (int(spaces.choices().sum()),)))
    taken = ("", *(each.name for each in (*more, *outputs)))
    names = [_input_name(part, taken) for part in parts]
    inputs = [port(name, part.dtype, part.shape) for name, part in zip(names, parts, strict=True)]
    graph = network.to_graph(names, mask, _STATE, probabilities)

    def tensor_of(operand: Operand) -> Tensor:
        if isinstance(operand, Tensor):
            return operand
        array = np.array(operand, np.int64 if isinstance(operand, list) else np.float32)
        return graph.constant(f"constant{len(graph.constants)}", array)

    nodes, renamed = [], {own: each.name for own, each in zip(graph.outputs, outputs, strict=True)}
    for operator, operands, given, result in graph.nodes:
        attributes = given | ({"to": type_of(given["to"])} if "to" in given else {})
        named = [renamed.get(result, result)]
        nodes.append(helper.make_node(operator, map(tensor_of, operands), named, **attributes))

    constants = [onnx.numpy_helper.from_array(each, name) for name, each in graph.constants.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "policy", inputs + more, outputs, constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        model_version=_FORMAT,
        producer_name="batchsim",
        producer_version=__version__,
    )
    helper.set_model_props(model, properties)
    with atomic_write(path) as stream:
        stream.write(model.SerializeToString())


def _input_name(part: Part, taken: tuple[str, ...]) -> str:
    if part.key is None:
        return "observations"
    is_index = isinstance(part.path[0], int)
    return f"observations.{part.key}" if is_index or part.key in taken else part.key
