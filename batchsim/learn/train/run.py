"""The user's view of a training run. The state behind it is in state.py."""

import pickle
from dataclasses import replace
from typing import Generic, TypeVar, cast

import cloudpickle
import numpy as np

from batchsim.learn.policy import Policy
from batchsim.learn.train.arguments import OF_THE_RUN
from batchsim.learn.train.settings import RunSettings
from batchsim.learn.train.state import RunState, Scores
from batchsim.support.files import PathLike

_T = TypeVar("_T")
_NEAR_MISSES = {"lr": "learning_rate", "ent_coef": "entropy_coef", "entropy": "entropy_coef"}


class _StateField(Generic[_T]):
    """An attribute of a `Run` that reads and writes its state's field of the same name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, run: "Run | None", owner: type | None = None) -> _T:
        return cast(_T, self if run is None else getattr(state_of(run), self._name))

    def __set__(self, run: "Run", value: _T) -> None:
        setattr(state_of(run), self._name, value)


class Run:
    """What `train_ppo` returns, and hands to its callback after each update.

    `steps` counts real transitions, and `seconds` the time spent. `evaluations` lists the steps
    and the greedy policy's mean return at each evaluation, and `validations` the steps and the
    score on the data that the task holds back, if it does.
    """

    seed = _StateField[int]()
    total_steps = _StateField[int]()
    steps = _StateField[int]()
    seconds = _StateField[float]()
    evaluations = _StateField[Scores]()
    validations = _StateField[Scores]()

    def __init__(self, state: RunState) -> None:
        self._state = state

    def __setattr__(self, name: str, value: object) -> None:
        is_new = name != "_state" and not hasattr(Run, name)
        if is_new and name in (*self.settings.names(), *OF_THE_RUN):
            raise AttributeError(
                f"setting {name} would change nothing in this run: stop it, and give the new "
                "value together with resume=run"
            )
        if is_new and name in _NEAR_MISSES:
            raise AttributeError(f"setting {name} would change nothing: set {_NEAR_MISSES[name]}")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"Run(steps={self.steps:,}, seconds={self.seconds:.3g}, reached={self.reached})"

    @property
    def reached(self) -> bool:
        """Whether the greedy policy was shown to earn the target."""
        return self._state.reached

    @property
    def eval_return(self) -> float:
        """The greedy policy's mean return at its latest evaluation; NaN if there was none.

        A run that has made any, also before it was resumed, makes one as it ends.
        """
        return self._state.eval_return

    @property
    def policy(self) -> Policy:
        """The latest policy or, where data is held back, the best there. Training leaves it be."""
        return self._state.policy()

    @property
    def best_policy(self) -> Policy:
        """The policy that scored best: on held-back data, or else in the run's evaluations.

        A run that makes none evaluates now, on one set of seeds, up to 16 policies from all along
        it and the latest.
        """
        return self._state.best_policy()

    @property
    def settings(self) -> RunSettings:
        """The settings in force."""
        return self._state.settings

    @property
    def learning_rate(self) -> float:
        """That of the next update. A callback may set it, and it then no longer decays."""
        return self._state.learning_rate

    @learning_rate.setter
    def learning_rate(self, value: float) -> None:
        self._state.change({"learning_rate": value})

    @property
    def entropy_coef(self) -> float:
        """The entropy's weight in the next update. A callback may set it."""
        return vars(self.settings)["entropy_coef"]

    @entropy_coef.setter
    def entropy_coef(self, value: float) -> None:
        self._state.change({"entropy_coef": value})

    @property
    def eval_infos(self) -> dict[str, Scores]:
        """Like `evaluations`, for each of the run's `infos`: the steps, and the field's mean."""
        return {name: list(each.items()) for name, each in self._state.infos.evaluations.items()}

    @property
    def updates(self) -> int:
        """How many rollouts have been learnt from."""
        return self._state.updates

    @property
    def recent_return(self) -> float:
        """The mean of the last 100 training episodes; NaN until one has ended."""
        return self._state.recent_return

    @property
    def history(self) -> dict[str, np.ndarray]:
        """An array for each measure and each of the `infos`, with an entry for each update."""
        columns = dict(zip(self._state.columns, self._state.table().T, strict=True))
        columns |= {name: np.array(each) for name, each in self._state.infos.history.items()}
        return {**columns, "steps": columns["steps"].astype(np.int64)}

    def save(self, path: PathLike) -> None:
        """Write a checkpoint for `train_ppo(resume=path)`. Another run's is kept as old1-NAME."""
        self._state.checkpoint().save(path)

    def __getstate__(self) -> bytes:
        """A copy is a resumed run, since the learner's machine code holds addresses."""
        state = self._state
        plan = replace(state.plan, callback=None, watch=None, saved=state.checkpoint())
        return cloudpickle.dumps(plan)

    def __setstate__(self, pickled_plan: bytes) -> None:
        self._state = RunState(pickle.loads(pickled_plan))


def state_of(run: Run) -> RunState:
    """For this package's own use. It is no attribute of `Run`, where users would come upon it."""
    return run._state
