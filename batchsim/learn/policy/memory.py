"""What a recurrent policy remembers of each lane of an env, between two rollouts."""

import numpy as np

from batchsim.learn.policy.network import PolicyNetwork


class LaneMemory:
    """It goes on only with a policy that has the same weights. Any other starts afresh."""

    def __init__(self, decisions: int, seats: int) -> None:
        """Each of a step's `decisions` is made by one of so many agents, who take turns."""
        self.states = np.zeros((decisions, seats, 0), np.float32)
        self._owner: PolicyNetwork | None = None

    def of(self, policy: PolicyNetwork | None) -> np.ndarray | None:
        """The states for `policy` to go on from, in place, if it has a memory."""
        owner, self._owner = self._owner, policy if policy and policy.state_size else None
        if self._owner is None:
            return None
        if self.states.shape[2] != self._owner.state_size:
            self.states = np.zeros((*self.states.shape[:2], self._owner.state_size), np.float32)
        elif owner is not policy and not (
            owner and np.array_equal(owner.weights, self._owner.weights)
        ):
            self.states[:] = 0.0
        return self.states

    def forget(self, lanes: np.ndarray) -> None:
        """`lanes` is a mask."""
        self.states[lanes.repeat(len(self.states) // len(lanes))] = 0.0
