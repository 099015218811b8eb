"""Other libraries, each in the settings that might be its fastest.

A peer is timed in a process of its own, and imports its library only there.
"""

import functools
import importlib.metadata
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

from batchsim.bench.peers import jax_envs, jax_rules, jax_training, numpy_envs, torch_training
from batchsim.bench.peers.gymnasium_envs import MINATAR
from batchsim.bench.timing import NamedLoops

__all__ = ["ALL_PEERS", "PEERS", "Peer"]

_CLASSIC = (
    "CartPole-v1",
    "Pendulum-v1",
    "Acrobot-v1",
    "MountainCar-v0",
    "MountainCarContinuous-v0",
)
_LAKES = ("FrozenLake-v1", "FrozenLake8x8-v1")
_TOYS = (*_CLASSIC, *_LAKES, "Taxi-v4")
_GRIDS = tuple(
    f"MiniGrid-{name}-v0" for name in ("Empty-8x8", "DoorKey-5x5", "DoorKey-8x8", "FourRooms")
)


class Peer(NamedTuple):
    package: str
    tasks: Collection[str]
    settings: Callable[..., NamedLoops]
    """`settings(task, lanes, **options)` gives each setting's name and loop, already reset."""
    most_lanes: int = 2**20
    options: Collection[str] = ()
    """The task options that mean to it what they mean to batchsim."""
    by_default: bool = True
    takes_files: bool = False
    takes_envs: bool = False
    """Whether it runs any Gymnasium env itself, with any options."""
    trains: bool = False
    """Its loops train rather than step, and its `lanes` are runs. Its option `work` is what
    one run does, in the words of `train_ppo`."""

    @property
    def version(self) -> str | None:
        """None if it is not installed."""
        with suppress(importlib.metadata.PackageNotFoundError):
            return importlib.metadata.version(self.package)
        return None

    def runs(self, task: str) -> bool:
        return task in self.tasks or (self.takes_files and ".py:" in task)


# Beyond `most_lanes` a peer is no faster, and takes long.
PEERS = {
    "gymnasium-sync": Peer("gymnasium", _TOYS, numpy_envs.gymnasium_sync, 4096, takes_envs=True),
    "gymnasium-numpy": Peer("gymnasium", _CLASSIC[:1], numpy_envs.gymnasium_numpy),
    "envpool": Peer("envpool", _TOYS + _GRIDS, numpy_envs.envpool, 4096),
    "rlox": Peer("rlox", _CLASSIC[:2], numpy_envs.rlox),
    "gymnax": Peer("gymnax", _CLASSIC + _LAKES + MINATAR, jax_envs.gymnax),
    "gymnax-scan": Peer(
        "gymnax",
        _CLASSIC + _LAKES + MINATAR,
        functools.partial(jax_envs.gymnax, scan=True),
        2**16,
        by_default=False,
    ),
    "xminigrid": Peer("xminigrid", _GRIDS, jax_envs.xminigrid, 2**16),
    "pgx": Peer("pgx", ("ConnectFour-v3",), jax_envs.pgx, 2**16),
    "jaxmarl": Peer("jaxmarl", ("SimpleSpread-v4",), jax_envs.jaxmarl, 2**16),
    "jax": Peer("jax", (), jax_rules.same_rules, takes_files=True),
    "rejax": Peer("rejax", _CLASSIC, jax_training.rejax, trains=True),
    # XLA's earlier runtime, which JAX 0.6 still has, spends less on each small operation.
    "rejax-tuned": Peer(
        "rejax",
        _CLASSIC,
        functools.partial(jax_training.rejax, xla_cpu_use_thunk_runtime=False),
        trains=True,
    ),
    "sharpearena": Peer(
        "sharpearena",
        ("Trading-v0",),
        numpy_envs.sharpearena,
        1024,
        ("n_symbols", "n_days", "distribution_mode", "max_weight", "allow_short"),
    ),
}
# With those that only benchmarks/ times.
ALL_PEERS = PEERS | {
    "sb3-contrib": Peer("sb3-contrib", (), torch_training.recurrent_ppo, trains=True),
}
