"""What may end a run early: reaching its target, or getting no better on held-back data."""

from batchsim.engine.state.seeds import derive_seeds
from batchsim.engine.task import Validation
from batchsim.learn.ppo.run import Run
from batchsim.learn.rollout import collect

_PLAYED_PER_TRAINED = 4  # Steps. Playing one costs a small part of learning from one.
_PATIENCE = 2000  # Steps in each lane, between evaluations that training returns do not call for.


class Judge:
    """Evaluates a run's policy on a spare env, or where there is none on the run's own."""

    def __init__(self, run: Run) -> None:
        self._run, self._target, self._last = run, run._plan.target, run.steps
        self._examiner = run._examiner() if run._evaluates else None

    def check(self) -> None:
        """Evaluate, if that is due or the run is over, and note the result in the run."""
        run, examiner, target = self._run, self._examiner, self._target
        if examiner is None:
            return
        lanes, borrows, every = (
            examiner.env.num_envs,
            examiner.env is run._env,
            run.settings.eval_every,
        )
        due = run.steps >= run._next_check
        if borrows and not every and run.steps < self._last + _PATIENCE * lanes:
            # An evaluation cuts the training episodes short.
            due = due and target is not None and run.recent_return >= target
        if not due and run.steps < run.total_steps:
            return
        verdict = examiner.examine(run._learner.policy, target, run._seeds(2 * lanes, judging=True))
        run.evaluations.append((run.steps, verdict.mean_return))
        self._last = run.steps
        if verdict.reached:
            run._reached_target = target
        if due:
            run._next_check = run.steps + (every or verdict.steps // _PLAYED_PER_TRAINED)
            if run._scores is run.evaluations:
                run._offer(verdict.mean_return)
        if borrows:
            run._restart_env()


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
