"""Rejax's PPO, which is one compiled program from the first weights to the last."""

from batchsim.bench.peers.jax_envs import load_jax
from batchsim.bench.timing import NamedLoops, TimedLoop

# What each trainer does in one run, in the words of `train_ppo`.
LANES, ROLLOUT_STEPS, EPOCHS, MINIBATCH_SIZE, HIDDEN = 64, 32, 4, 256, (64, 64)
TOTAL_STEPS = 2**16


def rejax(task: str, runs: int, **compiler_options: bool) -> NamedLoops:
    """Rejax's PPO with normalisation and evaluation off, which is its fastest setting."""
    jax = load_jax()
    from rejax import PPO

    ppo = PPO.create(
        env=task,
        agent_kwargs={"activation": "tanh", "hidden_layer_sizes": HIDDEN},
        num_envs=LANES,
        num_steps=ROLLOUT_STEPS,
        num_epochs=EPOCHS,
        num_minibatches=LANES * ROLLOUT_STEPS // MINIBATCH_SIZE,
        total_timesteps=TOTAL_STEPS,
        eval_freq=TOTAL_STEPS,
        skip_initial_evaluation=True,
    ).replace(eval_callback=lambda *_: ())

    def train(key: object) -> object:
        state = ppo.train(key)[0]
        return state.global_step, state.actor_ts.params, state.critic_ts.params

    keys = jax.random.split(jax.random.PRNGKey(0), runs)
    name, given = ("jit", keys[0]) if runs == 1 else ("jit and vmap", keys)
    jitted = jax.jit(train if runs == 1 else jax.vmap(train), compiler_options=compiler_options)
    yield (
        name,
        TimedLoop(lambda key: jax.block_until_ready(jitted(key)), [given], runs * TOTAL_STEPS),
    )
