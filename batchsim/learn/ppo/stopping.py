"""What may end a run early: reaching its target, or getting no better on held-back data."""

from batchsim.engine.storage.seeds import derive_seeds
from batchsim.engine.task import Validation
from batchsim.learn.ppo.examining import Examiner, Verdict
from batchsim.learn.ppo.run import Run, examiner_for
from batchsim.learn.rollout import collect

_PLAYED_PER_TRAINED = 4  # Steps. Playing one costs a small part of learning from one.
_PATIENCE = 2000  # Steps in each lane, between evaluations that training returns do not call for.


class Judge:
    """Evaluates a run's policy on a spare env, or where there is none on the run's own."""

    def __init__(self, run: Run) -> None:
        self._run, self._target, self._last = run, run._plan.target, run.steps
        # A resumed run that has earlier evaluations makes a last one, even if it asks for none.
        self._examiner = examiner_for(run._plan) if run._evaluates or run.evaluations else None

    def check(self) -> None:
        """Evaluate, if that is due or the run is over, and note the result in the run."""
        run, examiner, target = self._run, self._examiner, self._target
        if examiner is None:
            return
        due, every = run._evaluates and run.steps >= run._next_check, run.settings.eval_every
        is_early = run.steps < self._last + _PATIENCE * examiner.env.num_envs
        if examiner.env is run._env and not every and is_early:
            # An evaluation cuts the training episodes short.
            due = due and target is not None and run.recent_return >= target
        if not due and run.steps < run.total_steps:
            return
        verdict = self._evaluate(examiner, target)
        if verdict.reached:
            run._reached_target = target
        if due:
            run._next_check = run.steps + (every or verdict.steps // _PLAYED_PER_TRAINED)
            if run._scores is run.evaluations:
                run._offer(verdict.mean_return)

    def finish(self) -> None:
        """However the run has stopped, its `eval_return` is not to be that of an earlier policy."""
        evaluations = self._run.evaluations
        if self._examiner and evaluations and evaluations[-1][0] != self._run.steps:
            self._evaluate(self._examiner, None)

    def _evaluate(self, examiner: Examiner, target: float | None) -> Verdict:
        run = self._run
        seeds = run._seeds(2 * examiner.env.num_envs, judging=True)
        verdict = examiner.examine(run._learner.policy, target, seeds)
        run.evaluations.append((run.steps, verdict.mean_return))
        self._last = run.steps
        if examiner.env is run._env:
            run._restart_env()
        return verdict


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
        # Counted in scores that were due, of which a long update has only one.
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
        score = float(plan.score(collect(env, run._learner.policy, plan.steps).rewards))
        run.validations.append((run.steps, score))
        return score
