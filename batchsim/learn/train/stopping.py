"""What may end a run early: reaching its target, or getting no better on held-back data."""

from batchsim.engine.storage.seeds import derive_seeds
from batchsim.engine.task import Validation
from batchsim.learn.rollout import collect
from batchsim.learn.train.evaluation import Evaluator, Score
from batchsim.learn.train.run import Run, evaluator_for

_PLAYED_PER_TRAINED = 4  # Steps. Playing one costs a small part of learning from one.
_PATIENCE = 2000  # Steps in each lane, between evaluations that training returns do not call for.


class EvaluationSchedule:
    """Evaluates a run's policy when that is due: on a spare env, or else on the run's own."""

    def __init__(self, run: Run) -> None:
        self._run, self._target, self._last = run, run._plan.target, run.steps
        # A resumed run that has earlier evaluations makes a last one, even if it asks for none.
        self._examiner = evaluator_for(run._plan) if run._evaluates or run.evaluations else None

    def check(self) -> None:
        """Evaluate, if that is due or the run is over, and note the result in the run."""
        run, evaluator, target = self._run, self._examiner, self._target
        if evaluator is None:
            return
        due, every = run._evaluates and run.steps >= run._next_check, run.settings.eval_every
        is_early = run.steps < self._last + _PATIENCE * evaluator.env.num_envs
        if evaluator.env is run._env and not every and is_early:
            # An evaluation cuts the training episodes short.
            due = due and target is not None and run.recent_return >= target
        if not due and run.steps < run.total_steps:
            return
        score = self._evaluate(evaluator, target)
        if score.reached:
            run._reached_target = target
        if due:
            run._next_check = run.steps + (every or score.steps // _PLAYED_PER_TRAINED)
            if run._scores is run.evaluations:
                run._offer(score.mean_return)

    def finish(self) -> None:
        """Evaluate the final policy, if the run's `eval_return` is still an earlier one's."""
        evaluations = self._run.evaluations
        if self._examiner and evaluations and evaluations[-1][0] != self._run.steps:
            self._evaluate(self._examiner, None)

    def _evaluate(self, evaluator: Evaluator, target: float | None) -> Score:
        run = self._run
        seeds = run._seeds(2 * evaluator.env.num_envs, for_evaluation=True)
        score = evaluator.score(run._policy, target, seeds)
        run.evaluations.append((run.steps, score.mean_return))
        self._last = run.steps
        if evaluator.env is run._env:
            run._restart_env()
        return score


class Validator:
    """Scores a run's policy on the data that its task holds back, the untrained one first."""

    def __init__(self, run: Run) -> None:
        self._run, self._plan = run, run._plan.envs.validation
        self._checked = run.steps
        if self._plan is not None and not run.validations:
            run._offer(self._score(self._plan) + self._plan.margin)

    @property
    def out_of_patience(self) -> bool:
        run, plan = self._run, self._plan
        if plan is None or run._best is None:
            return False
        # Count periods with a score: a long update may span several, but is scored only once.
        periods = {steps // plan.every for steps, _ in run.validations if steps >= run._best.steps}
        return len(periods) > plan.patience

    def check(self) -> None:
        run, plan = self._run, self._plan
        if plan is None:
            return
        due, self._checked = run.steps // plan.every > self._checked // plan.every, run.steps
        if due:
            run._offer(self._score(plan))
        elif run.steps >= run.total_steps:
            self._score(plan)

    def _score(self, plan: Validation) -> float:
        run, env = self._run, self._run._plan.envs.held_back
        assert env is not None
        env.reset(seed=derive_seeds(run.seed, env.num_envs))
        score = float(plan.score(collect(env, run._policy, plan.steps).rewards))
        run.validations.append((run.steps, score))
        return score
