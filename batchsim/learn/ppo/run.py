"""A training run's state and results."""

import math
from typing import Any

import numpy as np

from batchsim.engine.env import BatchEnv
from batchsim.engine.state.seeds import derive_seeds
from batchsim.engine.state.snapshots import Snapshot
from batchsim.learn.nn.policy import Policy, frozen
from batchsim.learn.nn.stored import damage_reported, finite_array
from batchsim.learn.ppo import resuming
from batchsim.learn.ppo.checkpoint import Checkpoint, Counters
from batchsim.learn.ppo.learner import Learner
from batchsim.learn.ppo.settings import SEED_BITS, Settings
from batchsim.learn.ppo.update import MEASURES
from batchsim.learn.rollout.cursor import cursor_of, seeds_for
from batchsim.learn.rollout.record import Rollout
from batchsim.support.files import PathLike

HISTORY = ("steps", "return", *MEASURES, "steps_per_second")
_RECENT_EPISODES = 100


class Run:
    """What `train_ppo` returns, and hands to its callback after each update.

    `steps` counts real transitions, and `seconds` the time spent. `reached` says whether the greedy
    policy was shown to earn the target; `eval_return` is its mean return when last checked.
    """

    def __init__(
        self, env: Any, learner: Learner, seed: int, total_steps: int, gap: int = 0
    ) -> None:
        self.seed, self.total_steps = seed, total_steps
        self.steps, self.seconds = 0, 0.0
        self._reached_target: float | None = None
        self._env, self._learner, self._gap = env, learner, gap
        self._next_check = 0
        self._recent = np.empty(0)  # The returns of the latest training episodes.
        self._rows: list[list[float]] = []
        self._tests: list[tuple[int, float]] = []  # The steps and mean return of each greedy test.

    def __repr__(self) -> str:
        return f"Run(steps={self.steps:,}, seconds={self.seconds:.3g}, reached={self.reached})"

    @property
    def reached(self) -> bool:
        return self._reached_target is not None

    @property
    def eval_return(self) -> float:
        return self._tests[-1][1] if self._tests else math.nan

    @property
    def policy(self) -> Policy:
        """The policy as it is now; further training does not change it."""
        return frozen(self._learner.policy)

    @property
    def settings(self) -> Settings:
        return self._learner.settings

    @property
    def recent_return(self) -> float:
        """The mean of the last 100 training episodes; NaN until one has ended."""
        return float(self._recent.sum()) / len(self._recent) if len(self._recent) else math.nan

    @property
    def history(self) -> dict[str, np.ndarray]:
        """An array for each measure, with an entry for each update."""
        columns = dict(zip(HISTORY, np.reshape(self._rows, (-1, len(HISTORY))).T, strict=True))
        return {**columns, "steps": columns["steps"].astype(np.int64)}

    def save(self, path: PathLike) -> None:
        """Write a checkpoint for `train_ppo(resume=path)`."""
        self._checkpoint().save(path)

    def _checkpoint(self) -> Checkpoint:
        progress = (self.steps, self._learner.adam_steps, self._next_check, self.seconds)
        counters = Counters(self.seed, self.total_steps, *progress, self._reached_target)
        history = np.reshape(self._rows, (-1, len(HISTORY)))
        arrays = {**self._live_arrays(), "recent": self._recent, "history": history}
        arrays["tests"] = np.reshape(self._tests, (-1, 2))
        snapshot = self._env.snapshot() if isinstance(self._env, BatchEnv) else None
        parts = None if snapshot is None else (snapshot.meta, snapshot.arrays)
        return Checkpoint(counters, self.settings, self.policy, arrays, parts, self._gap)

    def _resume(self, saved: Checkpoint, target: float | None, made_here: bool) -> None:
        """Take on a checkpoint's state. An env that has no snapshot starts new episodes."""
        saved.policy.check_env(self._env)
        live, counters, cursor = self._live_arrays(), saved.counters, cursor_of(self._env)
        with damage_reported(saved.source, "checkpoint"):
            arrays = {k: finite_array(saved.arrays, k, v.shape, v.dtype) for k, v in live.items()}
            self._recent = saved.arrays["recent"].astype(float).reshape(-1)
            self._rows = saved.arrays["history"].astype(float).reshape(-1, len(HISTORY)).tolist()
            self._tests = [(int(steps), float(mean)) for steps, mean in saved.arrays["tests"]]
        self.steps, self.seconds = counters.steps, counters.seconds
        if saved.snapshot and isinstance(self._env, BatchEnv):
            resuming.restore(self._env, Snapshot(*saved.snapshot), made_here)
            cursor.catch_up(self._env)
        else:
            self._restart_env()
            del arrays["returns"], arrays["lengths"]
        for name, array in arrays.items():
            live[name][...] = array
        self._learner.adam_steps, self._next_check = counters.adam_steps, counters.next_check
        self._reached_target = target if counters.reached_target == target else None

    def _restart_env(self) -> None:
        env = self._env
        cursor_of(env).restart(env, seeds_for(env, self._seeds(env.num_envs)))

    def _seeds(self, count: int, judging: bool = False) -> np.ndarray:
        """Lane seeds that belong to this point of this run."""
        return derive_seeds((2 * self.steps + judging) << SEED_BITS | self.seed, count)

    def _live_arrays(self) -> dict[str, np.ndarray]:
        tally = cursor_of(self._env).tally
        return {**self._learner.arrays(), "returns": tally.returns, "lengths": tally.lengths}

    def _record(self, rollout: Rollout, measures: list[float], took: float) -> None:
        steps, returns = int(np.count_nonzero(rollout.valid)), rollout.episode_returns
        self.steps += steps
        self._recent = np.concatenate((self._recent, returns))[-_RECENT_EPISODES:]
        self._rows.append([self.steps, self.recent_return, *measures, steps / took])
