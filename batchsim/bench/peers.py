"""Other simulators, each in the settings that might be its fastest.

This module runs in the peers' own processes, so it imports nothing of the engine.
"""

import functools
import importlib.metadata
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from batchsim.bench.timing import POOL, Loop, action_pool
from batchsim.support.machine import usable_cores

CLASSIC = ("CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0")

Settings = Iterator[tuple[str, Loop]]

_RESET_CHUNK = 1024


class Peer(NamedTuple):
    package: str
    tasks: Collection[str]
    settings: Callable[..., Settings]
    """`settings(task, lanes, **options)` gives each setting's name and loop, already reset."""
    most_lanes: int = 2**20
    options: Collection[str] = ()
    """The task options that mean to it what they mean to batchsim."""
    by_default: bool = True

    @property
    def version(self) -> str | None:
        """None if it is not installed."""
        with suppress(importlib.metadata.PackageNotFoundError):
            return importlib.metadata.version(self.package)
        return None


def _actions(task: str, lanes: int) -> list[np.ndarray]:
    return action_pool(gymnasium.make(task).action_space, lanes)


def _vector_loop(env: Any) -> Loop:
    env.reset(seed=0)
    pool = action_pool(env.single_action_space, env.num_envs)
    return Loop(env.step, pool, env.num_envs, resets_next_step=True)


def _gymnasium_sync(task: str, lanes: int) -> Settings:
    env = gymnasium.make_vec(task, lanes, "sync", {"copy": False}, disable_env_checker=True)
    yield "no copies, no checker", _vector_loop(env)


def _gymnasium_numpy(task: str, lanes: int) -> Settings:
    yield "defaults", _vector_loop(gymnasium.make_vec(task, lanes, "vector_entry_point"))


def _envpool(task: str, lanes: int) -> Settings:
    import envpool

    cores = min(usable_cores(), lanes)
    pool = [a.astype(np.int32) if a.dtype.kind == "i" else a for a in _actions(task, lanes)]
    for threads in sorted({1, max(cores // 2, 1), cores}):
        env = envpool.make(task, "gymnasium", num_envs=lanes, num_threads=threads, seed=0)
        env.reset()
        yield f"num_threads={threads}", Loop(env.step, pool, lanes, resets_next_step=True)


def _rlox(task: str, lanes: int) -> Settings:
    import rlox

    pool = _actions(task, lanes)
    pools: dict[str, list[Any]] = {"float32 actions": pool}
    if pool[0].dtype.kind == "i":
        pools = {
            "actions as a list": [actions.tolist() for actions in pool],
            "uint32 actions": [actions.astype(np.uint32) for actions in pool],
        }
    for name, given in pools.items():
        env = rlox.VecEnv(lanes, 0, task)
        env.reset_all(0)
        yield name, Loop(env.step_all, given, lanes)


@functools.cache
def _gymnax_task(task: str) -> tuple[Any, Any, Any]:
    """JAX, `reset(seed)` for a chunk of lanes, and `step((key, states), actions)`."""
    import jax

    # Each step is waited for, so handing it to another thread would only cost time.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    import gymnax

    env, params = gymnax.make(task)

    def reset(seed: int) -> Any:
        keys = jax.random.split(jax.random.PRNGKey(seed), _RESET_CHUNK)
        return jax.vmap(env.reset, (0, None))(keys, params)[1]

    def step(carry: Any, actions: Any) -> Any:
        keys = jax.random.split(carry[0], len(actions) + 1)
        obs, states, *rest = jax.vmap(env.step, (0, 0, 0, None))(
            keys[1:], carry[1], actions, params
        )
        return (keys[0], states), (obs, *rest[:-1])  # Without the info, XLA can skip making it.

    return jax, jax.jit(reset), step


def _gymnax(task: str, lanes: int, scan: bool = False) -> Settings:
    jax, reset, step = _gymnax_task(task)
    chunks = [reset(seed) for seed in range(-(-lanes // _RESET_CHUNK))]  # One compilation for all.
    states = jax.tree.map(lambda *parts: np.concatenate(parts)[:lanes], *chunks)
    carry = jax.device_put((np.zeros(2, np.uint32), states))
    jitted = jax.jit(functools.partial(jax.lax.scan, step) if scan else step, donate_argnums=0)

    def call(actions: Any) -> Any:
        nonlocal carry
        carry, result = jitted(carry, actions)
        result[0].block_until_ready()
        return result

    pool = _actions(task, lanes)
    if scan:
        yield f"{POOL} steps a call", Loop(call, [jax.device_put(np.stack(pool))], POOL * lanes)
    else:
        yield "jit and vmap", Loop(call, jax.device_put(pool), lanes)


def _sharpearena(task: str, lanes: int, **options: Any) -> Settings:
    from sharpearena.vector import SharpeArenaVectorEnv

    yield "defaults", _vector_loop(SharpeArenaVectorEnv(lanes, **options))


# Those with `most_lanes` keep an object for each lane: beyond it they are no faster, and take long.
PEERS = {
    "gymnasium-sync": Peer("gymnasium", CLASSIC, _gymnasium_sync, 4096),
    "gymnasium-numpy": Peer("gymnasium", CLASSIC[:1], _gymnasium_numpy),
    "envpool": Peer("envpool", CLASSIC, _envpool, 4096),
    "rlox": Peer("rlox", CLASSIC[:2], _rlox),
    "gymnax": Peer("gymnax", CLASSIC, _gymnax),
    "gymnax-scan": Peer(
        "gymnax", CLASSIC, functools.partial(_gymnax, scan=True), 2**16, by_default=False
    ),
    "sharpearena": Peer(
        "sharpearena",
        ("Trading-v0",),
        _sharpearena,
        1024,
        ("n_symbols", "n_days", "distribution_mode", "max_weight", "allow_short"),
    ),
}
