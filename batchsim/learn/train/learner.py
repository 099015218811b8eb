"""All that a run knows of its algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from batchsim.learn.policy import Policy
from batchsim.learn.policy.formats import finite_array
from batchsim.learn.rollout import Rollout
from batchsim.learn.train.settings import RunSettings


class Learner(ABC):
    """An algorithm is a subclass. An instance is what one run has learnt so far."""

    name: ClassVar[str]
    """In messages and checkpoints. For "PPO", tasks have a `ppo_preset` and users `train_ppo`."""
    settings_class: ClassVar[type[RunSettings]]
    measures: ClassVar[tuple[str, ...]]
    """The names of the numbers that `learn` returns. Each is a column of the run's history."""

    settings: RunSettings
    """Those given, with any choice that they left open filled in. `learn` reads them anew."""
    policy: Policy
    """It shares its arrays with the learner, and so always acts with the latest weights."""
    adam_steps: int = 0

    @abstractmethod
    def __init__(
        self,
        env: Any,
        settings: Any,
        seed: int,
        threads: int | None = None,
        earlier: Policy | None = None,
    ) -> None:
        """`settings` is a `settings_class`. The most `threads` to use must change no result.

        `earlier` is the policy to resume or to start from, whose reading of the env is kept.
        """

    @abstractmethod
    def start_from(self, policy: Policy) -> None:
        """Take on the weights and the scaling of `earlier`, which has the same network."""

    @abstractmethod
    def learn(self, rollout: Rollout, learning_rate: float) -> list[float]:
        """Make one update from a rollout of `policy.exploring`, and return the `measures`."""

    @abstractmethod
    def state(self) -> dict[str, list[np.ndarray]]:
        """Views of every array that `learn` changes. Those of one name are stored joined."""

    def arrays(self) -> dict[str, np.ndarray]:
        """A copy of the state, for a checkpoint."""
        return {name: np.concatenate(pieces) for name, pieces in self.state().items()}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """The reverse of `arrays`. Nothing changes unless all of them fit."""
        state, own = self.state(), self.arrays()
        checked = {name: finite_array(arrays, name, a.shape, a.dtype) for name, a in own.items()}
        for name, array in checked.items():
            for piece in state[name]:
                piece[...], array = array[: len(piece)], array[len(piece) :]


Algorithm = type[Learner]
