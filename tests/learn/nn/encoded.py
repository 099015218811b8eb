"""Networks with an encoder in plain NumPy and float64, and rollouts to try them on."""

from types import SimpleNamespace

import numpy as np
from learn.nn.reference import learner_for, linear, observations_in

from batchsim.engine.task import Agents
from batchsim.learn.nn.architecture import Architecture


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def convolved(layer, weights, x):
    """From (N, channels, rows, columns) to the same."""
    (kernel, biases), (down, across) = weights, layer.strides
    x = np.pad(x, ((0, 0), (0, 0), (0, -x.shape[2] % down), (0, -x.shape[3] % across)))
    windows = np.lib.stride_tricks.sliding_window_view(x, kernel.shape[2:], (2, 3))
    sums = np.einsum("ncyxij,fcij->nfyx", windows[:, :, ::down, ::across], kernel)
    return np.maximum(sums + biases[:, None, None], 0)


def channels_first(part, axis, x):
    """From a part's flat inputs."""
    x = np.moveaxis(x.reshape(len(x), *part.shape, -1), (1 + axis, 2 + axis), (-2, -1))
    return x.reshape(len(x), -1, *x.shape[-2:])


def step(architecture, weights, x, state):
    """The outputs and the next state, from scaled inputs (N, features)."""
    layout, pieces = architecture.encoder, []
    edges = np.cumsum([part.flat_size for part in layout.parts])[:-1]
    for index, own in enumerate(np.hsplit(x, edges)):
        if layout.convolutions[index]:
            own = channels_first(layout.parts[index], layout.plan.parts[index].axis, own)
            kernels = layout.kernels(weights, index)
            for (layer, *_), kernel in zip(layout.convolutions[index], kernels, strict=True):
                own = convolved(layer, kernel, own)
            own = own.transpose(0, 2, 3, 1).reshape(len(x), -1)
        pieces.append(own)
    x, linears = np.hstack(pieces), architecture.linears(weights)
    for depth, each in enumerate(linears[:-1], 1):
        x = linear(each, x)
        if layout.plan.remembers and depth == len(layout.widths):
            x_r, x_z, x_n = np.hsplit(x, 3)
            h_r, h_z, h_n = np.hsplit(linear(layout.recurrent(weights), state), 3)
            z = sigmoid(x_z + h_z)
            x = state = (1 - z) * np.tanh(x_n + sigmoid(x_r + h_r) * h_n) + z * state
        else:
            x = np.maximum(x, 0) if layout.plan.convolves and depth == 1 else np.tanh(x)
    return linear(linears[-1], x), state


class Problem:
    """A learner with random weights, and a made-up rollout of (steps, lanes)."""

    def __init__(self, seen, action, steps, lanes, seats=1, threads=1, **settings):
        settings = {"rollout_steps": steps, "minibatch_size": steps * lanes, "epochs": 1} | settings
        settings |= dict.fromkeys(("normalize_observations", "normalize_rewards"), False)
        agents = Agents(seats, take_turns=True) if seats > 1 else None
        self.learner = learner_for(seen, action, threads, lanes, agents, **settings)
        policy, random, shape = self.learner.policy, np.random.default_rng(1), (steps, lanes)
        hidden = policy.hidden
        self.both = policy.architecture, Architecture.of_critic(policy.inputs, hidden)
        observations, flat = observations_in(seen, steps * lanes)
        following, flat_following = observations_in(seen, steps * lanes + 1)
        following = policy.spaces.observation.map(lambda each: each[1:], following)
        mean, factor, limit = policy.scaling.astype(float)
        self.x, self.next_x = (
            np.clip((each - mean) * factor, -limit, limit).reshape(*shape, -1)
            for each in (flat, flat_following[1:])
        )
        terminated, truncated = random.random((2, *shape)) < 0.1
        # As in next-step mode, a row that only resets follows each end.
        valid = np.ones(shape, bool)
        for row in range(1, steps):
            valid[row] = ~((terminated | truncated) & valid)[row - 1]
        first = np.vstack([random.random(lanes) < 0.3, ~valid[:-1]])
        size = policy.state_size
        self.memories = random.uniform(-1, 1, (2, lanes, seats, size)).astype(np.float32)
        if size:
            self.learner.state()["critic_memory"][0][:] = self.memories[1].reshape(-1, size)
        self.movers, self.next_movers = random.integers(seats, size=(2, *shape))
        self.rollout = SimpleNamespace(
            observations=observations,
            next_observations=following,
            first=first,
            terminated=terminated & valid,
            truncated=truncated & valid,
            valid=valid,
            agents=self.movers if agents else None,
            next_agents=self.next_movers if agents else None,
            action_masks=None,
            rewards=random.normal(size=(*shape, seats) if agents else shape) * 1.0,
            memory=self.memories[0],
            extras={"samples": random.integers(action.n, size=(*shape, 1)).astype(np.float32)},
        )
        log_probs = self.log_probs(self.weights)[0]
        self.rollout.extras["log_probs"] = log_probs + 0.1 * random.normal(size=shape)

    @property
    def weights(self):
        return self.learner.arrays()["weights"].astype(float)

    def run(self, which, weights, held=None):
        """One network's outputs, those for the next observations, and the memories at each row.

        At the rows in `held`, the memories are taken from there, so that no gradient passes.
        """
        own = np.split(weights, [self.both[0].weight_count])[which]
        memory, lanes = self.memories[which].astype(float), np.arange(self.x.shape[1])
        outputs, following, memories = [], [], []
        for row, x in enumerate(self.x):
            memory = (held or {}).get(row, memory).copy()
            memories.append(memory.copy())
            memory[self.rollout.first[row]] = 0
            mover = (lanes, self.movers[row])
            found, memory[mover] = step(self.both[which], own, x, memory[mover])
            outputs.append(found)
            if held is None:
                state = memory[lanes, self.next_movers[row]]
                following.append(step(self.both[which], own, self.next_x[row], state)[0])
        return np.array(outputs), np.array(following), [*memories, memory]

    def log_probs(self, weights, held=None):
        """Of the rollout's actions, and the entropy."""
        logits = self.run(0, weights, held)[0]
        logs = logits - np.log(np.exp(logits).sum(axis=2, keepdims=True))
        drawn = np.take_along_axis(logs, self.rollout.extras["samples"].astype(int), 2)
        return drawn[..., 0], -(np.exp(logs) * logs).sum(axis=2)

    def loss(self, weights, advantages, returns, held):
        settings, valid = self.learner.settings, self.rollout.valid
        log_probs, entropy = self.log_probs(weights, held[0])
        ratio, margin = np.exp(log_probs - self.rollout.extras["log_probs"]), settings.clip_range
        gains = np.minimum(ratio * advantages, ratio.clip(1 - margin, 1 + margin) * advantages)
        errors = (self.run(1, weights, held[1])[0][..., 0] - returns) ** 2
        return (settings.value_coef * errors - gains - settings.entropy_coef * entropy)[
            valid
        ].mean()
