"""Simulators written in JAX. A call is one jitted, vmapped step with donated state, waited for."""

import functools
import os
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from batchsim.bench.peers.gymnasium_envs import MINATAR
from batchsim.bench.timing import POOL, NamedLoops, TimedLoop, action_pool, made_legal

_RESET_CHUNK = 1024
_IN_GYMNAX = {
    "FrozenLake-v1": ("FrozenLake-misc", {}),
    "FrozenLake8x8-v1": ("FrozenLake-misc", {"map_name": "8x8"}),
}

Step = Callable[[Any, Any], tuple[Any, tuple[Any, ...]]]
"""(carry, actions) -> carry, (observations, rewards, …)"""


@functools.cache
def load_jax() -> Any:
    # jax.numpy.linalg calls LAPACK, whose threads can make small systems ten times as slow.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    import jax

    # Each step is waited for, so handing it to another thread would only cost time.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return jax


def caller(step: Step, carry: Any) -> Callable[[Any], Any]:
    """`call(actions)`, which keeps the carry from one step to the next."""
    jax = load_jax()
    jitted = jax.jit(step, donate_argnums=0)
    carry = jax.device_put(jax.tree.map(np.array, carry))  # Donated arrays must be distinct.

    def call(actions: Any) -> Any:
        nonlocal carry
        carry, result = jitted(carry, actions)
        result[0].block_until_ready()
        return result

    return call


def gymnax(task: str, lanes: int, scan: bool = False) -> NamedLoops:
    jax, (reset, step, actions) = load_jax(), _gymnax_task(task)
    carry, pool = _start(reset, lanes), action_pool(actions, lanes)
    if scan:
        call = caller(functools.partial(jax.lax.scan, step), carry)
        yield (
            f"{POOL} steps a call",
            TimedLoop(call, [jax.device_put(np.stack(pool))], POOL * lanes),
        )
    else:
        yield "jit and vmap", TimedLoop(caller(step, carry), jax.device_put(pool), lanes)


@functools.cache
def _gymnax_task(task: str) -> tuple[Any, Step, gymnasium.Space]:
    import gymnax

    name, options = _IN_GYMNAX.get(task, (task, {}))
    env, params = gymnax.make(name, **options)

    def step(key: Any, state: Any, action: Any) -> Any:
        obs, state, *rest = env.step(key, state, action, params)
        return state, (obs, *rest[:-1])  # Without the info, XLA can skip making it.

    actions = Discrete(env.num_actions) if task in MINATAR else gymnasium.make(task).action_space
    return _batched(lambda key: env.reset(key, params)[1]), _with_keys(step), actions


def xminigrid(task: str, lanes: int) -> NamedLoops:
    jax = load_jax()
    import xminigrid
    from xminigrid.wrappers import GymAutoResetWrapper

    env, params = xminigrid.make(task.removesuffix("-v0"))
    env = GymAutoResetWrapper(env)

    def step(before: Any, action: Any) -> Any:
        after = env.step(params, before, action)
        return after.replace(observation=None), (after.observation, after.reward, after.last())

    reset = _batched(lambda key: env.reset(params, key).replace(observation=None))
    pool = jax.device_put(action_pool(Discrete(env.num_actions(params)), lanes))
    yield "jit and vmap", TimedLoop(caller(jax.vmap(step), _start(reset, lanes)[1]), pool, lanes)


def pgx(task: str, lanes: int) -> NamedLoops:
    jax = load_jax()
    import pgx
    from pgx.experimental import auto_reset

    env = pgx.make("connect_four")

    def step(key: Any, state: Any, action: Any) -> Any:
        state = auto_reset(env.step, env.init)(state, action, key)
        return state, (state.observation, state.rewards, state.terminated, state.legal_action_mask)

    space, rng = Discrete(env.num_actions), np.random.default_rng(0)

    def legal(actions: np.ndarray, before: Any) -> Any:
        if before is not None:
            actions = made_legal(actions, np.asarray(before[3]), space, rng)
        return jax.device_put(actions).block_until_ready()

    call = caller(_with_keys(step), _start(_batched(env.init), lanes))
    yield "jit and vmap", TimedLoop(call, action_pool(space, lanes), lanes, prepare=legal)


def jaxmarl(task: str, lanes: int) -> NamedLoops:
    jax = load_jax()
    import jaxmarl

    env = jaxmarl.make("MPE_simple_spread_v3")

    def step(key: Any, state: Any, actions: Any) -> Any:
        named = dict(zip(env.agents, actions, strict=True))
        obs, state, rewards, dones, _ = env.step(key, state, named)
        stacked = (jax.numpy.stack([each[name] for name in env.agents]) for each in (obs, rewards))
        return state, (*stacked, dones["__all__"])

    space = Discrete(env.action_space(env.agents[0]).n)
    pool = jax.device_put(action_pool(space, lanes, (env.num_agents,)))
    carry = _start(_batched(lambda key: env.reset(key)[1]), lanes)
    yield "jit and vmap", TimedLoop(caller(_with_keys(step), carry), pool, lanes)


def _batched(reset: Callable[[Any], Any]) -> Callable[[int], Any]:
    """A jitted function from a seed to a fixed number of lanes' states: it compiles only once."""
    jax = load_jax()
    lanes, random = jax.vmap(reset), jax.random
    return jax.jit(lambda seed: lanes(random.split(random.PRNGKey(seed), _RESET_CHUNK)))


def _start(reset: Callable[[int], Any], lanes: int) -> tuple[np.ndarray, Any]:
    """A key, and the lanes' states."""
    chunks = [reset(seed) for seed in range(-(-lanes // _RESET_CHUNK))]
    states = load_jax().tree.map(lambda *parts: np.concatenate(parts)[:lanes], *chunks)
    return np.zeros(2, np.uint32), states


def _with_keys(step: Callable[[Any, Any, Any], Any]) -> Step:
    """The step of a batch, given `step(key, state, action)` for one lane."""
    jax = load_jax()

    def batched(carry: Any, actions: Any) -> Any:
        keys = jax.random.split(carry[0], len(actions) + 1)
        states, result = jax.vmap(step)(keys[1:], carry[1], actions)
        return (keys[0], states), result

    return batched
