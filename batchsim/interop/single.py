"""One lane as an ordinary Gymnasium env: what `gymnasium.make` builds."""

from typing import Any

from batchsim.engine.settings import LONGEST_EPISODE
from batchsim.interop.lanes import LaneView, make_lane, refuse_agents
from batchsim.interop.registration import SPECS


class SingleEnv(LaneView):
    def __init__(self, task: Any, **options: Any) -> None:
        # gymnasium.make adds a TimeLimit, which may be longer than the task's.
        if isinstance(task, str) and SPECS.get(task, (None, None))[0]:
            options.setdefault("max_episode_steps", LONGEST_EPISODE)
        batch = make_lane(task, options)
        refuse_agents(batch, "a Gymnasium env")
        super().__init__(batch, 0)

    def close(self) -> None:
        self._batch.close()
