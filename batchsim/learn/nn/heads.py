"""The distribution of one item's action, whichever its kind.

Each entry of an action is a choice or a Gaussian. One machine code serves every task, so each
function here emits both kinds. The kind that a task lacks has no parts, and its loops do nothing.
"""

import numpy as np

from batchsim.compiler.staging import Int, Pointer, Record, Value
from batchsim.learn.nn import categorical, gaussian
from batchsim.learn.nn.categorical import Categorical
from batchsim.learn.nn.gaussian import Gaussian
from batchsim.learn.nn.graph import Graph, Tensor


class Head(Record):
    categorical: Categorical
    gaussian: Gaussian
    parts: Int  # Of the action.
    outputs: Int  # Of the network.


def head_of(choices: np.ndarray, weights: np.ndarray) -> Head:
    """`choices` is as `Spaces.choices` gives it. The first `weights` are the Gaussians'."""
    sizes = np.maximum(choices, 1)
    units, chosen, drawn = np.cumsum(sizes) - sizes, *map(np.flatnonzero, (choices, choices == 0))
    return Head(
        categorical=Categorical(
            parts=len(chosen), entries=chosen, starts=units[chosen], choices=choices[chosen]
        ),
        gaussian=Gaussian(parts=len(drawn), entries=drawn, units=units[drawn], log_stds=weights),
        parts=len(choices),
        outputs=output_count(choices),
    )


def weight_count(choices: np.ndarray) -> int:
    """A Gaussian has one weight, the logarithm of its standard deviation."""
    return int((choices == 0).sum())


def output_count(choices: np.ndarray) -> int:
    """A logit for each choice, or a mean for each Gaussian."""
    return int(np.maximum(choices, 1).sum())


def apply_masks(head: Head, outputs: Pointer, masks: Pointer) -> None:
    categorical.apply_masks(head.categorical, outputs, masks)


def mode(head: Head, outputs: Pointer, draws: Pointer) -> None:
    """Set `draws` to the likeliest action."""
    gaussian.mode(head.gaussian, outputs, draws)
    categorical.mode(head.categorical, outputs, draws)


def forward(head: Head, outputs: Pointer) -> None:
    """Turn the network's outputs, in place, into the parameters that the functions below take."""
    categorical.forward(head.categorical, outputs)


def sample(
    head: Head, parameters: Pointer, key: Value, counter: Value, slots: Value, draws: Pointer
) -> None:
    """Set `draws` to a random action. Slot i uses the numbers of `key` at `counter + i`."""
    gaussian.sample(head.gaussian, parameters, key, counter, slots, draws)
    categorical.sample(head.categorical, parameters, key, counter, draws)


def log_probability(head: Head, parameters: Pointer, draws: Pointer) -> Value:
    continuous = gaussian.log_probability(head.gaussian, parameters, draws)
    return continuous + categorical.log_probability(head.categorical, parameters, draws)


def backward(
    head: Head,
    parameters: Pointer,
    draws: Pointer,
    by_log_prob: Value,
    bonus: Value,
    used: Value,
    deltas: Pointer,
    gradient: Pointer,
) -> Value:
    """Set the outputs' deltas for `by_log_prob * log_probability - bonus * entropy`.

    Both factors must be 0 in the slots that are not `used`. `gradient` is that of all the weights,
    and the head adds to its own. Returns the entropy.
    """
    given = (parameters, draws, by_log_prob, bonus)
    continuous = gaussian.backward(head.gaussian, *given, used, deltas, gradient)
    return continuous + categorical.backward(head.categorical, *given, deltas)


def export(
    graph: Graph, choices: np.ndarray, outputs: Tensor, mask: Tensor | None, probabilities: bool
) -> tuple[Tensor, Tensor | None]:
    """`apply_masks` and `mode`: from the network's outputs to draws (B, entries).

    With them come any `probabilities`, (B, outputs), for which all entries must be choices.
    """
    if not choices.any():
        return outputs, None
    logits = categorical.export_logits(graph, np.maximum(choices, 1), outputs, mask)
    draws = graph("ArgMax", logits, axis=2, keepdims=0)
    if choices.all():
        return draws, categorical.export_softmax(graph, choices, logits) if probabilities else None
    lasts = graph.constant("means", np.cumsum(np.maximum(choices, 1)) - 1)
    means, chosen = graph("Gather", outputs, lasts, axis=1), graph("Cast", draws, to=np.float32)
    return graph("Where", graph.constant("is_choice", choices > 0), chosen, means), None
