"""The networks and PPO's loss in plain NumPy and float64, and small problems to try them on."""

import itertools
from types import SimpleNamespace

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from batchsim.learn.nn.architecture import Architecture
from batchsim.learn.ppo import PPO, PPOSettings


def learner_for(seen, action, threads=1, lanes=1, agents=None, **settings):
    """With weights and a scaling far from their start."""
    env = SimpleNamespace(num_envs=lanes, single_observation_space=seen, single_action_space=action)
    env.autoreset_mode, env.agents = "same_step", agents
    learner = PPO(env, PPOSettings(**settings), 0, threads)
    random, state = np.random.default_rng(0), learner.arrays()
    nudges = random.normal(0, 0.15, len(state["weights"]))
    if learner.policy.inputs.encoder:  # Its layers have many inputs, and its padding must stay 0.
        nudges *= np.isin(np.arange(len(nudges)), np.concatenate([*pieces_of(learner.policy)])) / 3
    state["weights"] += nudges
    size, first = state["scaling"].shape[1], state["scaling"].copy()
    state["scaling"][:] = [random.normal(size=size), random.uniform(0.5, 1, size), [2] * size]
    if plan := learner.policy.inputs.encoder:  # It scales neither one-hot nor binary inputs.
        parts = learner.policy.spaces.observation.parts
        is_kept = [
            bool(p.choices) or own.is_binary for p, own in zip(parts, plan.parts, strict=True)
        ]
        is_binary = np.repeat([own.is_binary for own in plan.parts], [p.flat_size for p in parts])
        first[0] = is_binary & (random.random(size) < 0.3)
        np.copyto(state["scaling"], first, where=np.repeat(is_kept, [p.flat_size for p in parts]))
    learner.restore(state)
    return learner


def pieces_of(policy):
    """The places of each matrix and each row of biases, among an encoded actor's and critic's."""
    both = policy.architecture, Architecture.of_critic(policy.inputs, policy.hidden)
    places = np.split(np.arange(sum(each.weight_count for each in both)), [both[0].weight_count])
    for architecture, own in zip(both, places, strict=True):
        layout, layers = architecture.encoder, architecture.linears(own)
        layers += [each for part in range(len(layout.parts)) for each in layout.kernels(own, part)]
        layers += [layout.recurrent(own)] if layout.plan.remembers else []
        yield from (piece.ravel() for layer in layers for piece in layer)


def observations_in(space, rows):
    """A batch, and Gymnasium's flattening of it."""
    batched = batch_space(space, rows)
    batched.seed(rows)
    batch = batched.sample()
    return batch, np.array([spaces.flatten(space, one) for one in iterate(batched, batch)], float)


def problem(seen, action, hidden, rows, masked=False, threads=1, **settings):
    """A learner, one-step episodes that it drew before a change, and their flat observations."""
    settings = {"hidden": hidden, "minibatch_size": rows, "epochs": 1} | settings
    settings["normalize_observations"] = settings["normalize_rewards"] = False
    learner, random = (
        learner_for(seen, action, threads, rows, **settings),
        np.random.default_rng(rows),
    )
    observations, flat = observations_in(seen, rows)
    masks = None
    if masked:
        choices = learner.policy.spaces.choices()
        masks = random.random((rows, choices.sum())) < 0.5
        legal = np.cumsum(choices) - 1 - random.integers(choices, size=(rows, len(choices)))
        np.put_along_axis(masks, legal, True, axis=1)
    _, extras = learner.policy.exploring(0)(observations, masks)
    shift, rewards = random.normal(size=(2, rows))
    batch = SimpleNamespace(masks=masks, draws=extras["samples"], returns=rewards, advantages=0)
    batch.log_probs = (extras["log_probs"] + 0.3 * shift).astype(np.float32)
    gains = rewards - evaluate(learner, learner.arrays()["weights"], batch, flat)[3]
    batch.advantages = (gains - gains.mean()) / gains.std()
    batch.rollout = SimpleNamespace(
        **dict.fromkeys(("observations", "next_observations"), observations),
        **dict.fromkeys(("first", "terminated", "truncated", "valid"), np.ones((1, rows), bool)),
        **dict.fromkeys(("agents", "next_agents")),
        action_masks=masks,
        rewards=rewards,
        extras={"samples": batch.draws, "log_probs": batch.log_probs},
    )
    return learner, batch, flat, extras["log_probs"]


def linear(layer, x):
    # Not `@`: under Wine, NumPy's OpenBLAS can crash on a sum of more than 128 products.
    return np.einsum("...i,oi->...o", x, layer[0]) + layer[1]


def through(layers, x):
    for index, layer in enumerate(layers):
        x = linear(layer, np.tanh(x) if index else x)
    return x


def network(sizes, weights, x):
    """The outputs of a dense stack, and the weights that are left."""
    layers = []
    for inputs, outputs in itertools.pairwise(sizes):
        matrix, biases, weights = np.split(weights, [inputs * outputs, (inputs + 1) * outputs])
        layers.append((matrix.reshape(outputs, inputs), biases))
    return through(layers, x), weights


def evaluate(learner, weights, batch, flat):
    """The loss, the measures, the log probabilities and the values."""
    settings, choices = learner.settings, learner.policy.spaces.choices()
    mean, factor, limit = learner.policy.scaling.astype(float)
    x = np.clip((flat - mean) * factor, -limit, limit)
    log_stds, weights = np.split(weights, [np.sum(choices == 0)])
    sizes = (flat.shape[1], *settings.hidden)
    outputs, weights = network((*sizes, np.maximum(choices, 1).sum()), weights, x)
    values = network((*sizes, 1), weights, x)[0][:, 0]

    ends, stds = np.cumsum(np.maximum(choices, 1))[:-1], iter(log_stds)
    legal = np.hsplit(np.ones(outputs.shape) if batch.masks is None else batch.masks, ends)
    log_probs = entropy = 0
    for count, own, mask, drawn in zip(
        choices, np.hsplit(outputs, ends), legal, batch.draws.T, strict=True
    ):
        if count:
            odds = np.exp(own) * mask
            chances = odds / odds.sum(axis=1, keepdims=True)
            log_probs += np.log(chances[np.arange(len(x)), drawn.astype(int)])
            entropy -= (chances * np.log(np.where(chances, chances, 1))).sum(axis=1).mean()
        else:
            log_std = next(stds)
            distances = (drawn - own[:, 0]) / np.exp(log_std)
            log_probs += -0.5 * distances**2 - log_std - 0.5 * np.log(2 * np.pi)
            entropy += log_std + 0.5 * np.log(2 * np.pi * np.e)
    ratio, margin = np.exp(log_probs - batch.log_probs), settings.clip_range
    gains = ratio * batch.advantages, ratio.clip(1 - margin, 1 + margin) * batch.advantages
    policy_loss, value_loss = -np.minimum(*gains).mean(), ((values - batch.returns) ** 2).mean()
    loss = policy_loss + settings.value_coef * value_loss - settings.entropy_coef * entropy
    kl, clipped = (ratio - 1 - np.log(ratio)).mean(), (abs(ratio - 1) > margin).mean()
    return loss, [policy_loss, value_loss, entropy, kl, clipped], log_probs, values


def finite_differences(learner, weights, batch, flat, step=1e-6):
    def loss(moved):
        return evaluate(learner, moved, batch, flat)[0]

    nudges = np.eye(len(weights)) * step
    return np.array([loss(weights + each) - loss(weights - each) for each in nudges]) / (2 * step)
