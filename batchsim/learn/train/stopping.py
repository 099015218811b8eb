"""What may end a run early: reaching its target, or getting no better on held-back data."""

from contextlib import AbstractContextManager, nullcontext

from batchsim.engine.storage.seeds import derive_seeds
from batchsim.engine.task import Validation
from batchsim.learn.rollout import collect
from batchsim.learn.train.evaluation import Evaluator, Score
from batchsim.learn.train.parameters import digests, on_change
from batchsim.learn.train.state import RunState, evaluator_for

_PLAYED_PER_TRAINED = 4  # Steps. Playing one costs a small part of learning from one.
_PATIENCE = 2000  # Steps in each lane, between evaluations that training returns do not call for.


class EvaluationSchedule:
    """Evaluates a run's policy when that is due: on a spare env, or else on the run's own."""

    def __init__(self, state: RunState) -> None:
        self._state, self._target, self._last = state, state.plan.target, state.steps
        # A resumed run that has earlier evaluations makes a last one, even if it asks for none.
        self._examiner = evaluator_for(state.plan) if state.evaluates or state.evaluations else None

    def check(self) -> None:
        """Evaluate, if that is due or the run is over, and note the result in the run."""
        state, evaluator, target = self._state, self._examiner, self._target
        if evaluator is None:
            return
        due, every = state.evaluates and state.steps >= state.next_check, state.settings.eval_every
        is_early = state.steps < self._last + _PATIENCE * evaluator.env.num_envs
        if evaluator.env is state.env and not every and is_early:
            # An evaluation cuts the training episodes short.
            due = due and target is not None and state.recent_return >= target
        if not due and state.steps < state.total_steps:
            return
        score = self._evaluate(evaluator, target)
        if due:
            state.next_check = state.steps + (every or score.steps // _PLAYED_PER_TRAINED)
            if state.scores is state.evaluations:
                state.offer(score.mean_return)

    def noticing_changes(self) -> AbstractContextManager[None]:
        """For a callback, which may change an env that the caller gave."""
        state = self._state
        if not state.evaluations or state.plan.envs.made_here or state.scores_are_stale:
            return nullcontext()
        return on_change(state.env, lambda: setattr(state, "scores_are_stale", True))

    def confirm(self) -> None:
        """If the env has changed since the target was reached, see whether it still is."""
        if self._examiner and self._state.reached and self._state.scores_are_stale:
            self._evaluate(self._examiner, self._target)

    def finish(self) -> None:
        """Evaluate, if the run's `eval_return` is of an earlier policy or of other parameters."""
        state = self._state
        if self._examiner and state.evaluations:
            if state.scores_are_stale:
                self._evaluate(self._examiner, self._target)
            elif state.evaluations[-1][0] != state.steps:
                self._evaluate(self._examiner, None)

    def _evaluate(self, evaluator: Evaluator, target: float | None) -> Score:
        state = self._state
        seeds = state.seeds(2 * evaluator.env.num_envs, for_evaluation=True)
        if not state.plan.envs.made_here:
            now = evaluator.follow(state.env)
            state.scores_are_stale |= digests(now) != state.scored_under
            state.scored_under = digests(now)
        if state.scores_are_stale:
            state.score_best_again(evaluator, seeds)
        score = evaluator.score(state.live_policy, target, seeds)
        state.scores_are_stale, state.reached_target = False, target if score.reached else None
        if state.evaluations and state.evaluations[-1][0] == state.steps:
            state.evaluations.pop()
        state.evaluations.append((state.steps, score.mean_return))
        state.infos.record_evaluation(state.steps, score.infos)
        self._last = state.steps
        if evaluator.env is state.env:
            state.restart_env()
        return score


class Validator:
    """Scores a run's policy on the data that its task holds back, the untrained one first."""

    def __init__(self, state: RunState) -> None:
        self._state, self._plan = state, state.plan.envs.validation
        self._checked = state.steps
        if self._plan is not None and not state.validations:
            state.offer(self._score(self._plan) + self._plan.margin)

    @property
    def out_of_patience(self) -> bool:
        state, plan = self._state, self._plan
        if plan is None or state.best is None:
            return False
        # Count periods with a score: a long update may span several, but is scored only once.
        periods = {
            steps // plan.every for steps, _ in state.validations if steps >= state.best.steps
        }
        return len(periods) > plan.patience

    def check(self) -> None:
        state, plan = self._state, self._plan
        if plan is None:
            return
        due, self._checked = state.steps // plan.every > self._checked // plan.every, state.steps
        if due:
            state.offer(self._score(plan))
        elif state.steps >= state.total_steps:
            self._score(plan)

    def _score(self, plan: Validation) -> float:
        state, env = self._state, self._state.plan.envs.held_back
        assert env is not None
        env.reset(seed=derive_seeds(state.seed, env.num_envs))
        score = float(plan.score(collect(env, state.live_policy, plan.steps).rewards))
        state.validations.append((state.steps, score))
        return score
