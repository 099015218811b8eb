"""A training run's state, which the modules here share. Users see it through run.py."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from batchsim.compiler.errors import Unsavable
from batchsim.engine.env import BatchEnv
from batchsim.engine.storage.seeds import derive_seeds
from batchsim.learn.policy import Policy
from batchsim.learn.policy.formats import damage_reported, finite_array
from batchsim.learn.policy.policy import signature_of
from batchsim.learn.policy.wrappers import WrappingLog
from batchsim.learn.rollout import Rollout, cursor_of, seeds_for
from batchsim.learn.train import resuming
from batchsim.learn.train.checkpoint import Checkpoint, Counters, ScoredPolicy
from batchsim.learn.train.evaluation import SCREEN_EPISODES, Evaluator, is_self_play
from batchsim.learn.train.experiments import schedules, starting
from batchsim.learn.train.experiments.infos import RECENT_EPISODES, InfoLog
from batchsim.learn.train.experiments.opponents import is_same_opponent
from batchsim.learn.train.learner import Learner
from batchsim.learn.train.parameters import digests, parameters_of
from batchsim.learn.train.plan import RunPlan, columns_of
from batchsim.learn.train.settings import SEED_BITS, RunSettings

_MOST_CANDIDATES, _CANDIDATES_WEIGHTS = 16, 2**23

Scores = list[tuple[int, float]]  # The steps at which each was taken, and its value.


class RunState:
    """All that changes as a run goes on, and all that its checkpoint is made from."""

    plan: RunPlan
    env: Any
    """The one to train on."""
    learner: Learner
    live_policy: Policy
    """It shares its arrays with the learner. `latest_policy` gives a copy to keep."""
    seed: int
    total_steps: int
    """The run ends once `steps` has reached this."""
    steps: int = 0
    """The real transitions so far."""
    seconds: float = 0.0
    """The time spent, also before the run was resumed."""
    columns: tuple[str, ...]
    """The names of the numbers in a row."""
    rows: list[list[float]]
    """The history: a row for each update."""
    recent: np.ndarray
    """The returns of the latest training episodes."""
    infos: InfoLog
    changes: dict[str, Any]
    """A callback's, of the settings."""
    evaluations: Scores
    """The greedy policy's mean returns."""
    validations: Scores
    """The scores on the data that the task holds back."""
    next_check: int = 0
    """The steps at which the next evaluation is due."""
    reached_target: float | None = None
    """The target, once an evaluation has shown that the greedy policy earns it."""
    scores_are_stale: bool = False
    """Whether the env, or the way to evaluate, has changed since the latest evaluation."""
    scored_under: dict[str, str]
    """The digests of the env's parameters at that evaluation."""
    wrappers: WrappingLog
    best: ScoredPolicy | None = None
    """The policy whose score was the highest of those given to `offer`."""
    candidates: list[ScoredPolicy]
    """Where nothing is scored in training: policies from all along the run, to choose from."""

    def __init__(self, plan: RunPlan) -> None:
        self.plan, self.env = plan, plan.envs.env
        self.seed, self.total_steps = plan.seed, plan.total_steps
        earlier = plan.saved.policy if plan.saved else plan.start_from
        self.learner = plan.algorithm(self.env, plan.settings, plan.seed, plan.threads, earlier)
        self._started_from = plan.saved.counters.started_from if plan.saved else None
        if plan.saved is None and earlier is not None:
            starting.check_inputs(earlier, self.learner.policy)
            self.learner.start_from(earlier)
            self._started_from = starting.digest_of(earlier)
        self._first_settings, self.changes = self.learner.settings, {}
        self.live_policy = replace(
            self.learner.policy,
            signature=signature_of(self.env),
            options=plan.envs.options,
            masked=cursor_of(self.env).spec.action_mask,
            notes=plan.notes,
        )
        self.columns = columns_of(plan.algorithm)
        self.rows, self.recent = [], np.empty(0)
        self.evaluations, self.validations, self.candidates = [], [], []
        self._first_parameters = digests(parameters_of(self.env))
        self.scored_under = dict(self._first_parameters)
        self._chosen: tuple[object, Policy] | None = None  # For when, and what `_choose` gave.
        if plan.saved is not None:
            resuming.check_policy(plan.saved, self.live_policy, self.env)
        self.wrappers = WrappingLog(self.env, plan.saved.policy.wrapping if plan.saved else None)
        if plan.saved is None:
            self.restart_env()
        else:
            self._resume(plan.saved)
        infos = plan.saved.infos if plan.saved else InfoLog()
        self.infos = infos.following(plan.infos, self.updates)
        if isinstance(inner := getattr(self.env, "unwrapped", None), BatchEnv):
            resuming.TRAINED_ON.add(inner)

    # Results. `Run` describes those that it has too.

    @property
    def settings(self) -> RunSettings:
        return self.learner.settings

    @property
    def updates(self) -> int:
        return len(self.rows)

    @property
    def reached(self) -> bool:
        return self.reached_target is not None

    @property
    def eval_return(self) -> float:
        return self.evaluations[-1][1] if self.evaluations else math.nan

    @property
    def recent_return(self) -> float:
        return float(self.recent.sum()) / len(self.recent) if len(self.recent) else math.nan

    def table(self) -> np.ndarray:
        """`rows` as an array, (updates, columns)."""
        return np.reshape(self.rows, (-1, len(self.columns)))

    def policy(self) -> Policy:
        if self.validations and not self.reached:
            return self.best_policy()
        return self._with_origin(self.latest_policy())

    def _with_origin(self, policy: Policy) -> Policy:
        origin = self.plan.envs.origin()
        return policy if origin == policy.origin else replace(policy, origin=origin)

    def best_policy(self) -> Policy:
        if self.scores is None:
            now = (self.steps, digests(parameters_of(self.env)))
            if self._chosen is None or self._chosen[0] != now:
                self._chosen = (now, self._with_origin(self._choose()))
            return self._chosen[1]
        return self.best_scored().policy

    # Training.

    @property
    def decay(self) -> float:
        return 1 / (1 + self.steps / self.settings.decay_steps)

    @property
    def learning_rate(self) -> float:
        """That of the next update."""
        return self.changes.get("learning_rate", self.settings.learning_rate * self.decay)

    def change(self, changes: Mapping[str, float]) -> None:
        """Give settings other values from the next update on."""
        self.changes = self.changes | schedules.checked_changes(self.settings, changes)
        self.learner.settings = replace(self._first_settings, **self.changes)

    def record(self, rollout: Rollout, measures: list[float], took: float) -> None:
        """Count an update, which `took` so many seconds, and add its row."""
        steps, returns = int(np.count_nonzero(rollout.valid)), rollout.episode_returns
        if returns.ndim > 1:  # In self-play, the mean over agents is often 0 whatever happens.
            returns = returns[:, 0] if is_self_play(self.env) else returns.mean(axis=1)
        if rollout.action_masks is not None:  # Other libraries' envs do not tell beforehand.
            self._expect_masks()
        self.wrappers.update()
        self.steps += steps
        self.recent = np.concatenate((self.recent, returns))[-RECENT_EPISODES:]
        self.rows.append([self.steps, self.recent_return, *measures, steps / took])
        if self.scores is None:
            self._keep_candidate()

    def restart_env(self) -> None:
        """Start a new episode in every lane."""
        env = self.env
        cursor_of(env).restart(env, seeds_for(env, self.seeds(env.num_envs)))

    def seeds(self, count: int, for_evaluation: bool = False) -> np.ndarray:
        """Lane seeds that depend only on the run's seed, its steps so far and their purpose."""
        return _seeds(self.seed, self.steps, count, for_evaluation)

    def _expect_masks(self) -> None:
        if not self.live_policy.masked:
            self.live_policy = replace(self.live_policy, masked=True)

    def latest_policy(self) -> Policy:
        """A copy of the policy as it is now."""
        masked = cursor_of(self.env).spec.action_mask  # Other libraries' envs show it on a reset.
        return self.live_policy.frozen(masked=masked, **self._wrapping_now())

    def _as_wrapped_now(self, policy: Policy) -> Policy:
        return replace(policy, **self._wrapping_now())

    def _wrapping_now(self) -> dict[str, Any]:
        return {"wrappers": self.wrappers.latest.names, "wrapping": self.wrappers.latest}

    def _with_all_wrappers(self, policy: Policy) -> Policy:
        """An earlier `policy`, with what has since been learnt of the wrappers."""
        latest, own = self.wrappers.latest, policy.wrapping
        if own is None or own.names != latest.names:
            return self._as_wrapped_now(policy)
        kept = replace(latest, statistics=own.statistics)
        return replace(policy, wrapping=kept) if latest.names else policy

    # Choosing the best policy.

    @property
    def evaluates(self) -> bool:
        """Whether the run is to evaluate its policy as it goes."""
        return self.plan.target is not None or bool(self.settings.eval_every)

    @property
    def scores(self) -> Scores | None:
        """The scores that decide which policy is best. None if the run takes none."""
        if self.plan.envs.validation is not None:
            return self.validations
        return self.evaluations if self.evaluates else None

    def offer(self, score: float) -> None:
        """Keep the latest policy if `score` is the best so far.

        A score taken only because the run ends is not offered, so that a run which is resumed
        from there goes on to equal an unbroken one.
        """
        if score > (-math.inf if self.best is None else self.best.score):
            self.best = ScoredPolicy(self.steps, score, self.latest_policy())

    def score_best_again(self, evaluator: Evaluator, seeds: np.ndarray) -> None:
        """Replace the score of `best`, so that it can be compared with those taken from now on."""
        if self.best is not None and self.plan.envs.validation is None:
            policy = self._as_wrapped_now(self.best.policy)
            score = evaluator.score(policy, None, seeds).mean_return
            self.best = ScoredPolicy(self.best.steps, score, policy)

    def best_scored(self) -> ScoredPolicy:
        """`best`, or the latest policy if there is none or the run's last score beats it."""
        steps, score = self.scores[-1] if self.scores else (None, math.nan)
        if self.best is None or (steps == self.steps and score > self.best.score):
            best = ScoredPolicy(self.steps, score, self.latest_policy())
        else:
            best = ScoredPolicy(*self.best[:2], self._with_all_wrappers(self.best.policy))
        return best._replace(policy=self._with_origin(best.policy))

    def _keep_candidate(self) -> None:
        """Keep a few policies, evenly spread over the run so far, for `best_policy` to try.

        At first that is every update's, then every second one's, every fourth one's, and so on.
        """
        size = self.live_policy.weights.size
        most = min(_MOST_CANDIDATES, max(2, _CANDIDATES_WEIGHTS // size))
        stride = 1 << ((self.updates - 1) // most).bit_length()
        if self.updates % stride == 0:
            due = {row[0] for row in self.rows[stride - 1 :: stride]}
            self.candidates = [each for each in self.candidates if each.steps in due]
            self.candidates.append(ScoredPolicy(self.steps, math.nan, self.latest_policy()))

    def _choose(self) -> Policy:
        """Evaluate the latest policy and those kept, all on the same seeds, and give the best."""
        earlier = [each for each in (self.best, *self.candidates) if each]
        policies = [
            self.latest_policy(),
            *(self._as_wrapped_now(e.policy) for e in reversed(earlier) if e.steps < self.steps),
        ]
        evaluator = evaluator_for(self.plan)
        seeds = self.seeds(evaluator.env.num_envs, for_evaluation=True)
        episodes = self.settings.eval_episodes
        best = max(policies, key=lambda each: evaluator.play(each, episodes, seeds)[0].mean())
        if evaluator.env is self.env:
            self.restart_env()
        return best

    # Saving and resuming.

    def checkpoint(self) -> Checkpoint:
        """A copy of the state, which further training leaves alone."""
        progress = (self.steps, self.learner.adam_steps, self.next_check, self.seconds)
        inner, parts = getattr(self.env, "unwrapped", None), None
        with suppress(Unsavable):
            parts = inner.snapshot().to_store() if isinstance(inner, BatchEnv) else None
        is_stale = self.scores_are_stale
        if parts and self.evaluations:  # The caller may have changed the env after the run.
            is_stale |= digests(parameters_of(inner)) != self.scored_under
        scoring = (self.reached_target, is_stale, self.plan.target, self._started_from)
        counters = Counters(self.seed, self.total_steps, *progress, *scoring)
        arrays = {name: array.copy() for name, array in self._episode_totals().items()} | {
            **self.learner.arrays(),
            "recent": self.recent,
            "history": self.table(),
            "tests": np.reshape(self.evaluations, (-1, 2)),
            "validations": np.reshape(self.validations, (-1, 2)),
        }
        kept = (self.best, tuple(self.candidates), self._first_parameters)
        added = (self.infos.following(self.infos.fields, self.updates), self.changes)
        first = (self.plan.algorithm, counters, self._first_settings)
        return Checkpoint(*first, self.policy(), arrays, parts, *kept, *added)

    def _resume(self, saved: Checkpoint) -> None:
        """Take on a checkpoint's state. An env that has no snapshot starts new episodes."""
        if saved.policy.masked:
            self._expect_masks()
        live, counters, cursor = self._episode_totals(), saved.counters, cursor_of(self.env)
        with damage_reported(saved.source, "checkpoint"):
            arrays = {k: finite_array(saved.arrays, k, v.shape, v.dtype) for k, v in live.items()}
            self.learner.restore(saved.arrays)
            self.recent = saved.arrays["recent"].astype(float).reshape(-1)
            self.rows = (
                saved.arrays["history"].astype(float).reshape(-1, len(self.columns)).tolist()
            )
            self.evaluations = _scores(saved.arrays["tests"])
            self.validations = _scores(saved.arrays["validations"])
        self.steps, self.seconds = counters.steps, counters.seconds
        self.change(schedules.kept_changes(saved.changes, saved.settings, self.settings))
        changed = []
        if saved.snapshot and isinstance(getattr(self.env, "unwrapped", None), BatchEnv):
            changed = resuming.restore(self.env, saved, self.plan.envs.made_here)
        self._first_parameters |= {
            name: first for name, first in saved.first_parameters.items() if name not in changed
        }
        self.scored_under = digests(parameters_of(self.env))
        self.scores_are_stale = bool(self.evaluations) and (
            counters.scores_are_stale
            or bool(changed)
            or not is_same_opponent(self.settings.eval_opponent, saved.settings.eval_opponent)
            or not isinstance(self.env, BatchEnv)  # No other env tells whether it has changed.
        )
        if saved.snapshot and isinstance(self.env, BatchEnv):
            cursor.catch_up(self.env)
            for name, array in arrays.items():
                live[name][...] = array
        else:
            self.restart_env()
        self.learner.adam_steps, self.next_check = counters.adam_steps, counters.next_check
        if self.settings.eval_every != saved.settings.eval_every and self.evaluations:
            self.next_check = self.evaluations[-1][0] + self.settings.eval_every
        self.best, self.candidates = saved.best, list(saved.candidates)
        if counters.reached_target == self.plan.target:
            self.reached_target = self.plan.target

    def _episode_totals(self) -> dict[str, np.ndarray]:
        """What is known of each lane's episode so far, with any memory of the policy's."""
        cursor = cursor_of(self.env)
        totals = {"returns": cursor.totals.returns, "lengths": cursor.totals.lengths}
        memory = cursor.memory.of(self.live_policy)
        return totals if memory is None else totals | {"memory": memory}


def evaluator_for(plan: RunPlan) -> Evaluator:
    spare = plan.envs.spare(min(SCREEN_EPISODES, plan.settings.eval_episodes), plan.threads)
    return Evaluator(plan.envs.env if spare is None else spare, plan.settings, plan.infos)


def final_return(plan: RunPlan, policy: Policy, steps: int) -> float:
    """What a run that ended with `policy` after so many `steps` would have found by evaluating."""
    evaluator = evaluator_for(plan)
    if policy.wrapping and any(policy.wrapping.statistics):
        policy.restore_statistics(evaluator.env)
    seeds = _seeds(plan.seed, steps, 2 * evaluator.env.num_envs, for_evaluation=True)
    return evaluator.score(policy, None, seeds).mean_return


def _seeds(seed: int, steps: int, count: int, for_evaluation: bool) -> np.ndarray:
    return derive_seeds((2 * steps + for_evaluation) << SEED_BITS | seed, count)


def _scores(table: Iterable[Sequence[float]]) -> Scores:
    return [(int(steps), float(score)) for steps, score in table]
