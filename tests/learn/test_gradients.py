"""The compiled networks, loss and optimiser against PyTorch's autograd."""

from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces

from batchsim.learn.ppo.learner import Learner
from batchsim.learn.ppo.settings import Settings
from batchsim.learn.ppo.update import Objective, optimise, predict_values

torch = pytest.importorskip("torch")

OBJECTIVE = Objective(clip_range=0.2, value_coef=0.7, entropy_coef=0.05)
CASES = [
    (spaces.Discrete(2), 4, (16, 16), 64),
    (spaces.Discrete(5, start=-2), 1, (), 1),
    (spaces.MultiDiscrete([3, 1, 4]), 7, (9, 5, 3), 301),
    (spaces.Box(-2, 2, (1,)), 3, (32, 32), 128),
    (spaces.Box(-1, 3, (3,)), 21, (13,), 37),
]


def problem(action_space, features, hidden, rows):
    """A model with weights far from their start, and a batch that it drew before a change."""
    random = np.random.default_rng(rows)
    seen = spaces.Box(-9, 9, (features,))
    env = SimpleNamespace(
        num_envs=1, single_observation_space=seen, single_action_space=action_space
    )
    learner = Learner(env, Settings(hidden=hidden), rows, {})
    weights, scaling = learner.model.actor.weights, learner.model.actor.scaling
    weights += random.normal(0, 0.15, len(weights))
    scaling[:] = [random.normal(size=features), random.uniform(0.5, 1, features), [2] * features]
    observations = random.normal(size=(rows, features))
    _, extras = learner.policy.exploring(0)(observations)
    old = extras["log_probs"] + random.normal(0, 0.3, rows)
    batch = np.column_stack([observations, extras["samples"], old, random.normal(size=(rows, 2))])
    return learner.model, batch.astype(np.float32), extras["log_probs"]


def network(layers, weights, x):
    for index, (inputs, outputs, start, _, _) in enumerate(layers.tolist()):
        end = start + inputs * outputs
        x = x @ weights[start:end].reshape(outputs, inputs).T + weights[end : end + outputs]
        x = x.tanh() if index < len(layers) - 1 else x
    return x


def reference(model, weights, batch):
    """The loss, the measures, the log probabilities and the values."""
    actor, batch = model.actor, torch.tensor(batch).double()
    mean, scale, limit = torch.tensor(actor.scaling).double()
    x = ((batch[:, : len(mean)] - mean) * scale).clamp(-limit, limit)
    samples, (old, advantages, returns) = batch[:, len(mean) : -3], batch[:, -3:].T
    outputs, values = network(actor.layers, weights, x), network(model.critic, weights, x)[:, 0]
    if actor.choices.any():
        logits = outputs.split(actor.choices.tolist(), dim=1)
        parts = [torch.distributions.Categorical(logits=part) for part in logits]
    else:
        parts = [torch.distributions.Normal(m, weights[i].exp()) for i, m in enumerate(outputs.T)]
    log_probs = sum(part.log_prob(sample) for part, sample in zip(parts, samples.T, strict=True))
    entropy = sum(part.entropy() for part in parts).mean()
    ratio = (log_probs - old).exp()
    policy_loss = -torch.min(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages).mean()
    value_loss = ((values - returns) ** 2).mean()
    loss = policy_loss + OBJECTIVE.value_coef * value_loss - OBJECTIVE.entropy_coef * entropy
    kl, clipped = (ratio - 1 - ratio.log()).mean(), ((ratio - 1).abs() > 0.2).double().mean()
    measures = [value.item() for value in (policy_loss, value_loss, entropy, kl, clipped)]
    return loss, measures, log_probs.detach(), values.detach()


def update(model, batch, epochs, rate):
    rows = np.arange(len(batch))
    optimise(model, OBJECTIVE, batch, rows, epochs, len(rows), rate, 0.3, np.uint64(1), 0)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_gradient_and_measures_agree_with_autograd(case):
    model, batch, drawn_log_probs = problem(*case)
    weights = torch.tensor(model.actor.weights).double().requires_grad_()
    loss, measures, log_probs, values = reference(model, weights, batch)
    loss.backward()

    update(model, batch, epochs=1, rate=0.0)
    predicted = np.empty(len(batch))
    predict_values(model, batch[:, : case[1]].copy(), predicted)

    np.testing.assert_allclose(model.gradient, weights.grad, rtol=1e-3, atol=2e-5)
    np.testing.assert_allclose(model.sums.sum(axis=1) / len(batch), measures, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(drawn_log_probs, log_probs, atol=1e-4)
    np.testing.assert_allclose(predicted, values, atol=1e-4)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_clipped_adam_steps_agree_with_torch(case):
    model, batch, _ = problem(*case)
    weights = torch.tensor(model.actor.weights).double().requires_grad_()
    adam = torch.optim.Adam([weights], lr=0.003, eps=1e-5)
    for _ in range(5):
        adam.zero_grad()
        reference(model, weights, batch)[0].backward()
        torch.nn.utils.clip_grad_norm_([weights], 0.3)
        adam.step()

    update(model, batch, epochs=5, rate=0.003)

    np.testing.assert_allclose(model.actor.weights, weights.detach(), atol=1e-4)
