"""Taking a policy out of batchsim, as an ONNX file or a PyTorch module.

`compute` says once, in ONNX's operators, how raw observations become greedy actions. `to_onnx`
records those operators as a graph, and torch_policy.py carries them out on tensors.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from batchsim._version import __version__
from batchsim.learn.nn.actor import SHORT_OF_ONE
from batchsim.support.extras import require
from batchsim.support.files import PathLike, atomic_write

if TYPE_CHECKING:
    from batchsim.learn.nn.policy import Policy

_OPSET, _IR_VERSION, _FORMAT = 18, 8, 1
# The network was trained with this fraction for tanh, which is up to 1e-4 off the true one.
_TANH_LIMIT = 4.97
_TANH_ABOVE, _TANH_BELOW = (1, 378, 17325, 135135), (28, 3150, 62370, 135135)

Operator = Callable[..., Any]
"""`op(name, *operands, **attributes)`. A list is a shape or axes, and a float is a float32."""


def constants_of(policy: "Policy") -> dict[str, np.ndarray]:
    """The arrays that `compute` reads. Which of them there are decides what it does."""
    inputs, spaces, (mean, factor, limit) = policy.inputs, policy.spaces, policy.scaling
    named = {"index": inputs.index, "mean": mean, "factor": factor, "limit": limit}
    if (one_hot := ~np.isnan(inputs.equals)).any():
        named |= {"one_hot": one_hot, "category": np.nan_to_num(inputs.equals)}
    for layer, (weights, biases) in enumerate(policy.layers()):
        named |= {f"weights{layer}": weights.T, f"biases{layer}": biases}
    centre, radius, low, high = policy.box
    if spaces.discrete:
        # (parts, most choices): each choice's output. The first choice pads a shorter row.
        counts = spaces.choices()[:, None]
        choice = np.arange(counts.max())
        named["choices"] = np.cumsum(counts, 0) - counts + choice * (choice < counts)
        named["low"] = spaces.low.ravel().astype(np.int64)
    else:
        named |= {"centre": centre, "radius": radius, "low": low, "high": high}
    if inputs.present is not None:
        named["present"] = np.repeat(inputs.present, spaces.low.size // inputs.items)
        named["idle"] = np.clip(0, low, high).astype(named["low"].dtype)
    if inputs.budget:
        named["budget"] = np.array([inputs.budget * SHORT_OF_ONE])
    with np.errstate(over="ignore"):
        return {
            name: np.array(array, np.float32 if array.dtype.kind == "f" else None, order="C")
            for name, array in named.items()
        }


def compute(
    op: Operator, policy: "Policy", known: Mapping[str, Any], parts: Sequence[Any], mask: Any
) -> Any:
    """Actions (B, …) from `parts`, each (B, …), and `mask`, (B, n) or None."""
    spaces = policy.spaces
    columns = [
        op("Reshape", op("Cast", array, to=np.float32), [-1, part.size])
        for array, part in zip(parts, spaces.observation.parts, strict=True)
    ]
    numbers = op("Concat", *columns, axis=1)
    units = op("Gather", numbers, known["index"], axis=1)  # (B, items, features)
    if "one_hot" in known:
        hot = op("Cast", op("Equal", units, known["category"]), to=np.float32)
        units = op("Where", known["one_hot"], hot, units)
    units = op("Mul", op("Sub", units, known["mean"]), known["factor"])
    units = _clip(op, units, op("Neg", known["limit"]), known["limit"])

    for layer in range(len(policy.hidden) + 1):
        units = op("MatMul", _tanh(op, units) if layer else units, known[f"weights{layer}"])
        units = op("Add", units, known[f"biases{layer}"])
    outputs = op("Reshape", units, [-1, int(spaces.choices().sum()) or spaces.low.size])

    if spaces.discrete:
        logits = op("Gather", outputs, known["choices"], axis=1)
        if mask is not None:  # Where no choice is legal, all count as legal.
            legal = op("Gather", op("Cast", mask, to=np.float32), known["choices"], axis=1)
            logits = op("Where", op("Equal", legal, op("ReduceMax", legal, [2])), logits, -np.inf)
        actions = op("Add", op("ArgMax", logits, axis=2, keepdims=0), known["low"])
    else:
        actions = op("Add", op("Mul", outputs, known["radius"]), known["centre"])
        actions = _clip(op, actions, known["low"], known["high"])
    if "present" in known:
        absent = op("Equal", op("Gather", numbers, known["present"], axis=1), 0.0)
        actions = op("Where", absent, known["idle"], actions)
    if "budget" in known:
        spent = op("Max", op("ReduceSum", op("Abs", actions), [1]), known["budget"])
        actions = op("Mul", actions, op("Div", known["budget"], spent))
    return op("Reshape", op("Cast", actions, to=spaces.low.dtype), [-1, *spaces.low.shape])


def _clip(op: Operator, values: Any, low: Any, high: Any) -> Any:
    return op("Min", op("Max", values, low), high)


def _tanh(op: Operator, values: Any) -> Any:
    values = _clip(op, values, -_TANH_LIMIT, _TANH_LIMIT)
    square = op("Mul", values, values)

    def polynomial(first: float, *rest: float) -> Any:
        total = float(first)
        for coefficient in rest:
            total = op("Add", op("Mul", square, total), float(coefficient))
        return total

    return op("Div", op("Mul", values, polynomial(*_TANH_ABOVE)), polynomial(*_TANH_BELOW))


def to_torch(policy: "Policy") -> Any:
    require("torch", "torch", "to_torch")
    from batchsim.learn.nn.torch_policy import TorchPolicy

    return TorchPolicy(policy)


def to_onnx(policy: "Policy", path: PathLike) -> None:
    onnx = require("onnx", "export", "Exporting to ONNX")
    helper, spaces, tensors = onnx.helper, policy.spaces, []
    nodes: list[Any] = []

    def type_of(dtype: Any) -> int:
        return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def constant(name: str, array: np.ndarray) -> str:
        tensors.append(onnx.numpy_helper.from_array(array, f"batchsim/{name}"))
        return tensors[-1].name

    def operand(value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.array(value, np.int64 if isinstance(value, list) else np.float32)
        return constant(f"constant{len(tensors)}", array)

    def op(name: str, *operands: Any, **attributes: Any) -> str:
        if "to" in attributes:
            attributes["to"] = type_of(attributes["to"])
        result = f"batchsim/{name}{len(nodes)}"
        nodes.append(helper.make_node(name, map(operand, operands), [result], **attributes))
        return result

    def port(name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
        return helper.make_tensor_value_info(name, type_of(dtype), ["batch", *shape])

    parts, mask = spaces.observation.parts, "action_mask" if policy.masked else None
    names = [_input_name(part.key, taken=("", "actions", mask)) for part in parts]
    inputs = [port(name, part.dtype, part.shape) for name, part in zip(names, parts, strict=True)]
    if mask:
        inputs.append(port(mask, bool, (policy.mask_size(),)))
    known = {name: constant(name, array) for name, array in constants_of(policy).items()}
    compute(op, policy, known, names, mask)
    nodes[-1].output[0] = "actions"

    output = port("actions", spaces.low.dtype, spaces.low.shape)
    model = helper.make_model(
        helper.make_graph(nodes, "policy", inputs, [output], tensors),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        model_version=_FORMAT,
        producer_name="batchsim",
        producer_version=__version__,
    )
    helper.set_model_props(model, {"signature": json.dumps(policy.signature)})
    with atomic_write(path) as stream:
        stream.write(model.SerializeToString())


def _input_name(key: str | None, taken: tuple[str | None, ...]) -> str:
    if key is None:
        return "observations"
    return f"observations.{key}" if key in taken else key
