"""A training run's state and results."""

import math
import pickle
from collections.abc import Iterable, Sequence
from dataclasses import replace

import cloudpickle
import numpy as np

from batchsim.engine.env import BatchEnv
from batchsim.engine.storage.seeds import derive_seeds
from batchsim.engine.storage.snapshots import Snapshot
from batchsim.learn.policy import Policy
from batchsim.learn.policy.formats import damage_reported, finite_array
from batchsim.learn.policy.policy import signature_of
from batchsim.learn.policy.wrappers import wrappers_of
from batchsim.learn.rollout import Rollout, cursor_of, seeds_for
from batchsim.learn.train import resuming
from batchsim.learn.train.checkpoint import Checkpoint, Counters, ScoredPolicy
from batchsim.learn.train.evaluation import SCREEN_EPISODES, Evaluator, is_self_play
from batchsim.learn.train.plan import RunPlan
from batchsim.learn.train.settings import SEED_BITS, RunSettings
from batchsim.support.files import PathLike

_RECENT_EPISODES = 100
_MOST_CANDIDATES, _CANDIDATES_WEIGHTS = 16, 2**23

Scores = list[tuple[int, float]]  # The steps at which each was taken, and its value.


class Run:
    """What `train_ppo` returns, and hands to its callback after each update.

    `steps` counts real transitions, and `seconds` the time spent. `evaluations` lists the steps
    and the greedy policy's mean return at each evaluation, and `validations` the steps and the
    score on the data that the task holds back, if it does.
    """

    def __init__(self, plan: RunPlan) -> None:
        self.seed, self.total_steps = plan.seed, plan.total_steps
        self.steps, self.seconds = 0, 0.0
        self.evaluations: Scores = []
        self.validations: Scores = []
        self._plan, self._env = plan, plan.envs.env
        self._learner = plan.algorithm(self._env, plan.settings, plan.seed, plan.threads)
        self._policy = replace(  # It shares its arrays with the learner.
            self._learner.policy,
            signature=signature_of(self._env),
            options=plan.envs.options,
            masked=cursor_of(self._env).spec.action_mask,
            notes=plan.notes,
        )
        self._wrappers = wrappers_of(self._env)
        self._columns = ("steps", "return", *plan.algorithm.measures, "steps_per_second")
        self._rows: list[list[float]] = []
        self._recent = np.empty(0)  # The returns of the latest training episodes.
        self._reached_target: float | None = None
        self._next_check = 0
        self._best: ScoredPolicy | None = None
        # Where nothing is scored in training: policies from all along the run, to choose from.
        self._candidates: list[ScoredPolicy] = []
        self._chosen: ScoredPolicy | None = None
        if plan.saved is None:
            self._restart_env()
        else:
            self._resume(plan.saved)

    def __repr__(self) -> str:
        return f"Run(steps={self.steps:,}, seconds={self.seconds:.3g}, reached={self.reached})"

    @property
    def reached(self) -> bool:
        """Whether the greedy policy was shown to earn the target."""
        return self._reached_target is not None

    @property
    def eval_return(self) -> float:
        """The greedy policy's mean return at its latest evaluation; NaN if there was none.

        A run that has made any, also before it was resumed, makes one as it ends.
        """
        return self.evaluations[-1][1] if self.evaluations else math.nan

    @property
    def policy(self) -> Policy:
        """The latest policy or, where data is held back, the best there. Training leaves it be."""
        return self.best_policy if self.validations and not self.reached else self._latest()

    @property
    def best_policy(self) -> Policy:
        """The policy that scored best: on held-back data, or else in the run's evaluations.

        A run that makes none evaluates now, on one set of seeds, up to 16 policies from all along
        it and the latest.
        """
        if self._scores is None:
            if self._chosen is None or self._chosen.steps != self.steps:
                self._chosen = ScoredPolicy(self.steps, math.nan, self._choose())
            return self._chosen.policy
        return self._best_scored().policy

    @property
    def settings(self) -> RunSettings:
        """The settings in force."""
        return self._learner.settings

    @property
    def updates(self) -> int:
        """How many rollouts have been learnt from."""
        return len(self._rows)

    @property
    def recent_return(self) -> float:
        """The mean of the last 100 training episodes; NaN until one has ended."""
        return float(self._recent.sum()) / len(self._recent) if len(self._recent) else math.nan

    @property
    def history(self) -> dict[str, np.ndarray]:
        """An array for each measure, with an entry for each update."""
        columns = dict(
            zip(self._columns, np.reshape(self._rows, (-1, len(self._columns))).T, strict=True)
        )
        return {**columns, "steps": columns["steps"].astype(np.int64)}

    def save(self, path: PathLike) -> None:
        """Write a checkpoint for `train_ppo(resume=path)`."""
        self._checkpoint().save(path)

    # Training.

    def _record(self, rollout: Rollout, measures: list[float], took: float) -> None:
        steps, returns = int(np.count_nonzero(rollout.valid)), rollout.episode_returns
        if returns.ndim > 1:  # In self-play, the mean over agents is often 0 whatever happens.
            returns = returns[:, 0] if is_self_play(self._env) else returns.mean(axis=1)
        if rollout.action_masks is not None:  # Other libraries' envs do not tell beforehand.
            self._expect_masks()
        self.steps += steps
        self._recent = np.concatenate((self._recent, returns))[-_RECENT_EPISODES:]
        self._rows.append([self.steps, self.recent_return, *measures, steps / took])
        if self._scores is None:
            self._keep_candidate()

    def _restart_env(self) -> None:
        env = self._env
        cursor_of(env).restart(env, seeds_for(env, self._seeds(env.num_envs)))

    def _seeds(self, count: int, for_evaluation: bool = False) -> np.ndarray:
        """Lane seeds that depend only on the run's seed, its steps so far and their purpose."""
        return _seeds(self.seed, self.steps, count, for_evaluation)

    def _expect_masks(self) -> None:
        if not self._policy.masked:
            self._policy = replace(self._policy, masked=True)

    def _latest(self) -> Policy:
        """A copy of the policy as it is now."""
        masked = cursor_of(self._env).spec.action_mask  # Other libraries' envs show it on a reset.
        return replace(self._policy.frozen(), masked=masked, wrappers=self._wrappers)

    # Choosing the best policy.

    @property
    def _evaluates(self) -> bool:
        return self._plan.target is not None or bool(self.settings.eval_every)

    @property
    def _scores(self) -> Scores | None:
        """The scores that decide which policy is best. None if the run takes none."""
        if self._plan.envs.validation is not None:
            return self.validations
        return self.evaluations if self._evaluates else None

    def _offer(self, score: float) -> None:
        """Keep the latest policy if `score` is the best so far.

        A score taken only because the run ends is not offered, so that a run which is resumed
        from there goes on to equal an unbroken one.
        """
        if score > (-math.inf if self._best is None else self._best.score):
            self._best = ScoredPolicy(self.steps, score, self._latest())

    def _best_scored(self) -> ScoredPolicy:
        steps, score = self._scores[-1] if self._scores else (None, math.nan)
        if self._best is None or (steps == self.steps and score > self._best.score):
            return ScoredPolicy(self.steps, score, self._latest())
        return self._best

    def _keep_candidate(self) -> None:
        """Keep a few policies, evenly spread over the run so far, for `best_policy` to try.

        At first that is every update's, then every second one's, every fourth one's, and so on.
        """
        size = self._policy.weights.size
        most = min(_MOST_CANDIDATES, max(2, _CANDIDATES_WEIGHTS // size))
        stride = 1 << ((self.updates - 1) // most).bit_length()
        if self.updates % stride == 0:
            due = {row[0] for row in self._rows[stride - 1 :: stride]}
            self._candidates = [each for each in self._candidates if each.steps in due]
            self._candidates.append(ScoredPolicy(self.steps, math.nan, self._latest()))

    def _choose(self) -> Policy:
        """Evaluate the latest policy and those kept, all on the same seeds, and give the best."""
        earlier = [each for each in (self._best, *self._candidates) if each]
        policies = [self._latest(), *(e.policy for e in reversed(earlier) if e.steps < self.steps)]
        evaluator = evaluator_for(self._plan)
        seeds = self._seeds(evaluator.env.num_envs, for_evaluation=True)
        episodes = self.settings.eval_episodes
        best = max(policies, key=lambda each: evaluator.play(each, episodes, seeds)[0].mean())
        if evaluator.env is self._env:
            self._restart_env()
        return best

    # Saving and resuming.

    def __getstate__(self) -> bytes:
        """A copy is a resumed run, since the learner's machine code holds addresses."""
        return cloudpickle.dumps(replace(self._plan, callback=None, saved=self._checkpoint()))

    def __setstate__(self, state: bytes) -> None:
        Run.__init__(self, pickle.loads(state))

    def _checkpoint(self) -> Checkpoint:
        progress = (self.steps, self._learner.adam_steps, self._next_check, self.seconds)
        counters = Counters(self.seed, self.total_steps, *progress, self._reached_target)
        arrays = {name: array.copy() for name, array in self._episode_totals().items()} | {
            **self._learner.arrays(),
            "recent": self._recent,
            "history": np.reshape(self._rows, (-1, len(self._columns))),
            "tests": np.reshape(self.evaluations, (-1, 2)),
            "validations": np.reshape(self.validations, (-1, 2)),
        }
        snapshot = self._env.snapshot() if isinstance(self._env, BatchEnv) else None
        parts = None if snapshot is None else (snapshot.meta, snapshot.arrays)
        kept = (self._best, tuple(self._candidates))
        return Checkpoint(
            self._plan.algorithm, counters, self.settings, self.policy, arrays, parts, *kept
        )

    def _resume(self, saved: Checkpoint) -> None:
        """Take on a checkpoint's state. An env that has no snapshot starts new episodes."""
        resuming.check_policy(saved, self._policy, self._env)
        if saved.policy.masked:
            self._expect_masks()
        live, counters, cursor = self._episode_totals(), saved.counters, cursor_of(self._env)
        with damage_reported(saved.source, "checkpoint"):
            arrays = {k: finite_array(saved.arrays, k, v.shape, v.dtype) for k, v in live.items()}
            self._learner.restore(saved.arrays)
            self._recent = saved.arrays["recent"].astype(float).reshape(-1)
            self._rows = (
                saved.arrays["history"].astype(float).reshape(-1, len(self._columns)).tolist()
            )
            self.evaluations = _scores(saved.arrays["tests"])
            self.validations = _scores(saved.arrays["validations"])
        self.steps, self.seconds = counters.steps, counters.seconds
        if saved.snapshot and isinstance(self._env, BatchEnv):
            resuming.restore(self._env, Snapshot(*saved.snapshot), self._plan.envs.made_here)
            cursor.catch_up(self._env)
        else:
            self._restart_env()
            del arrays["returns"], arrays["lengths"]
        for name, array in arrays.items():
            live[name][...] = array
        self._learner.adam_steps, self._next_check = counters.adam_steps, counters.next_check
        self._best, self._candidates = saved.best, list(saved.candidates)
        if counters.reached_target == self._plan.target:
            self._reached_target = self._plan.target

    def _episode_totals(self) -> dict[str, np.ndarray]:
        totals = cursor_of(self._env).totals
        return {"returns": totals.returns, "lengths": totals.lengths}


def evaluator_for(plan: RunPlan) -> Evaluator:
    spare = plan.envs.spare(min(SCREEN_EPISODES, plan.settings.eval_episodes), plan.threads)
    return Evaluator(plan.envs.env if spare is None else spare, plan.settings)


def final_return(plan: RunPlan, policy: Policy, steps: int) -> float:
    """What a run that ended with `policy` after so many `steps` would have found by evaluating."""
    evaluator = evaluator_for(plan)
    seeds = _seeds(plan.seed, steps, 2 * evaluator.env.num_envs, for_evaluation=True)
    return evaluator.score(policy, None, seeds).mean_return


def _seeds(seed: int, steps: int, count: int, for_evaluation: bool) -> np.ndarray:
    return derive_seeds((2 * steps + for_evaluation) << SEED_BITS | seed, count)


def _scores(table: Iterable[Sequence[float]]) -> Scores:
    return [(int(steps), float(score)) for steps, score in table]
