"""The C files in twins/, built for this machine and stepped like an env."""

import ctypes
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np

COMPILER = shutil.which(os.environ.get("CC", "cc"))
FLAGS = shlex.split(os.environ.get("CFLAGS", "-O3 -march=native"))


class Twin:
    """Has the lanes and spaces of `env`, and starts as `env.reset(seed=0)` does."""

    def __init__(self, name, env, folder):
        source, built = Path(__file__).with_name("twins") / f"{name}.c", folder / f"{name}.so"
        subprocess.run(
            [COMPILER, *FLAGS, "-shared", "-fPIC", source, "-o", built, "-lm"], check=True
        )
        library, lanes, space = ctypes.CDLL(built), env.num_envs, env.observation_space
        observations, finals = np.zeros((2, *space.shape), space.dtype)
        rewards, (terminated, truncated) = np.zeros(lanes), np.zeros((2, lanes), bool)
        self.masks = np.zeros_like(env.action_masks() if env.has_action_mask else terminated)
        info = {"final_obs": finals, "action_mask": self.masks}
        self._results = observations, rewards, terminated, truncated, info
        self._step = library.step_lanes

        arrays = observations, finals, rewards, terminated, truncated, self.masks
        addresses = np.array([each.ctypes.data for each in arrays], np.uintp)
        starts = (np.random.PCG64(lane).state["state"] for lane in range(lanes))
        streams = b"".join(
            x[key].to_bytes(16, "little") for x in starts for key in ("state", "inc")
        )
        library.reset_lanes(lanes, streams, addresses.ctypes)

    def step(self, actions):
        self._step(actions.ctypes)
        return self._results
