"""`to_pettingzoo`. Its classes are a module apart, since defining them imports PettingZoo."""

from typing import Any

from batchsim.interop.lanes import make_lane
from batchsim.support.extras import require


def to_pettingzoo(task: Any, **options: Any) -> Any:
    """One lane of a task with agents as a PettingZoo `ParallelEnv`, or with turns an `AECEnv`.

    `task` and `options` are those of `make`. With an action mask, each observation is a dict of
    "observation" and an int8 "action_mask", as in PettingZoo's own games.
    """
    require("pettingzoo", "pettingzoo", "to_pettingzoo")
    from batchsim.interop.pettingzoo_envs import Together, Turns

    batch = make_lane(task, options)
    if batch.agents is None:
        raise TypeError(
            f"{batch.task.name} has no Agents: for one agent, use gymnasium.make or batchsim.make"
        )
    return Turns(batch) if batch.agents.take_turns else Together(batch)
