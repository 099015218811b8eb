"""Rejax's PPO, which is one compiled program from the first weights to the last."""

from collections.abc import Mapping
from typing import Any

from batchsim.bench.peers.jax_envs import load_jax
from batchsim.bench.timing import NamedLoops, TimedLoop


def rejax(task: str, runs: int, work: Mapping[str, Any], **compiler_options: bool) -> NamedLoops:
    """Rejax's PPO with normalisation and evaluation off, which is its fastest setting."""
    jax = load_jax()
    from rejax import PPO

    steps = work["total_steps"]
    ppo = PPO.create(
        env=task,
        agent_kwargs={"activation": "tanh", "hidden_layer_sizes": tuple(work["hidden"])},
        num_envs=work["num_envs"],
        num_steps=work["rollout_steps"],
        num_epochs=work["epochs"],
        num_minibatches=work["num_envs"] * work["rollout_steps"] // work["minibatch_size"],
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
    ).replace(eval_callback=lambda *_: ())

    def train(key: object) -> object:
        state = ppo.train(key)[0]
        return state.global_step, state.actor_ts.params, state.critic_ts.params

    keys = jax.random.split(jax.random.PRNGKey(0), runs)
    name, given = ("jit", keys[0]) if runs == 1 else ("jit and vmap", keys)
    jitted = jax.jit(train if runs == 1 else jax.vmap(train), compiler_options=compiler_options)
    yield name, TimedLoop(lambda key: jax.block_until_ready(jitted(key)), [given], runs * steps)
