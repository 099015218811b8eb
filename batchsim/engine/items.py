"""How a task tells a learner that its observation and its action are made of like items."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from batchsim.support.checks import unmasked

PLAIN = "mlp"
"""The name of the network that takes the whole observation at once."""
NETWORKS = (PLAIN, "cnn", "gru", "cnn+gru")
"""Those that any env may ask for."""


@dataclass(frozen=True, eq=False)
class Items:
    """What `Task.like_items` returns. An action's first axis must be the items.

    A *place* is an index into one observation, unstacked and flattened, with a Dict's keys side by
    side in the space's order. A Discrete has one place.
    """

    inputs: Any
    """(items, n): the places of each item's own inputs."""
    shared: Any = ()
    """Places that every item sees."""
    _: KW_ONLY
    present: Any = None
    """(items,): a place that holds 0 while the item is absent. Its action is then 0, clipped."""
    budget: float | None = None
    """A Box action is scaled down until the sum of its absolute values is at most this."""
    scale: float | None = None
    """The Box action for an output of 1. By default it is half the range."""
    rewards: Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray] | None = None
    """Each item's own reward, (n, items), if not the whole: from n transitions' flattened
    observations and next observations, their actions and their rewards."""
    emphasis: Any = None
    """(n,): a factor on each of an item's own inputs, once normalised. The network is slower to
    learn from a faint input, and so to learn its noise by heart."""
    idle: int = 0
    """Of discrete actions: the index of the choice that the untrained policy makes."""
    ppo_preset: Mapping[str, Any] = field(default_factory=dict)
    """What this network changes of the task's `ppo_preset`."""
    name: str = "per_item"
    """The network's, in `train_ppo(network=)`."""

    def __post_init__(self) -> None:
        unmasked("Items", [self.inputs, self.shared, self.present, self.emphasis])
        for name, axes in (("inputs", 2), ("shared", 1), ("present", 1)):
            if name != "present" or self.present is not None:
                object.__setattr__(self, name, _places(name, getattr(self, name), axes))
        emphasis = np.ones(self.inputs.shape[1]) if self.emphasis is None else self.emphasis
        object.__setattr__(self, "emphasis", emphasis := np.asarray(emphasis, float))
        if (
            emphasis.shape != self.inputs.shape[1:]
            or not (np.isfinite(emphasis) & (emphasis > 0)).all()
        ):
            raise ValueError("Items.emphasis must have a number above 0 for each input")
        if not isinstance(self.name, str) or self.name == PLAIN:
            raise ValueError(f"Items.name must be a string other than {PLAIN!r}")
        if self.rewards is not None and not callable(self.rewards):
            raise TypeError(f"Items.rewards must be a function, not {type(self.rewards).__name__}")


def _places(name: str, given: Any, axes: int) -> np.ndarray:
    array = np.asarray(given)
    if array.ndim != axes or (array.size and (array.dtype.kind not in "iu" or array.min() < 0)):
        shape = "(items, n)" if axes == 2 else "one axis"
        raise ValueError(f"Items.{name} must hold indices, with {shape}, not {given!r:.80}")
    return array.astype(np.int64, order="C")
