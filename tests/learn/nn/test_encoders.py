"""Convolutions, the sparse layer and the GRU: against finite differences, and against PyTorch."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from learn.nn.encoded import Problem, channels_first
from learn.nn.reference import learner_for, observations_in, pieces_of
from numpy.testing import assert_allclose, assert_array_equal

GRID, VECTOR = Box(0, 1, (6, 7, 2), bool), Box(-3, 3, (3,))
MIXED = Dict(
    board=MultiDiscrete(np.full((5, 5), 3)),
    camera=Box(0, 3, (2, 13, 5), np.uint8),
    flags=MultiBinary(70),
    place=Discrete(4, start=-1),
    speeds=Box(-3, 3, (66,)),
)
CASES = {
    "one-hot": (Discrete(70), 2, 40, {"hidden": (9, 4)}),
    "binary": (MultiBinary(130), 1, 150, {"hidden": (70,)}),
    "grid": (GRID, 2, 19, {"hidden": (40, 5)}),
    "strides": (Box(-2, 2, (27, 65)), 1, 9, {"hidden": (6,), "network": "cnn"}),
    "mixed": (MIXED, 2, 5, {"hidden": (7, 3)}),
    "memory": (VECTOR, 9, 11, {"hidden": (6, 5), "network": "gru"}),
    "wide memory": (Discrete(4), 14, 21, {"hidden": (40,), "network": "gru"}),
    "turns": (VECTOR, 12, 3, {"hidden": (5, 4), "network": "gru", "seats": 3}),
    "both": (MIXED, 5, 3, {"hidden": (7, 6, 3), "network": "cnn+gru"}),
    "both, one width": (GRID, 4, 2, {"hidden": (5,), "network": "cnn+gru"}),
}


def problem_for(name, **more):
    seen, steps, lanes, settings = CASES[name]
    return Problem(seen, Discrete(3), steps, lanes, max_grad_norm=1e9, **settings | more)


def targets_of(problem):
    batch, shape = problem.learner._batches._batch, problem.rollout.valid.shape
    return batch.advantages.reshape(shape), batch.returns.reshape(shape)


def assert_gradient(problem, gradient, held=({}, {})):
    weights, random = problem.weights, np.random.default_rng(0)
    pieces = list(pieces_of(problem.learner.policy))
    for places in pieces:
        nudge = np.zeros(len(weights))
        nudge[places] = 1e-7 * random.normal(size=len(places))
        up, down = (problem.loss(weights + s * nudge, *targets_of(problem), held) for s in (1, -1))
        error = 2e-3 * np.linalg.norm(gradient[places]) * 1e-7
        assert gradient @ nudge == pytest.approx((up - down) / 2, rel=2e-3, abs=error + 1e-14)
        assert gradient[places].any()
    assert not np.delete(gradient, np.concatenate(pieces)).any()  # The padding.


@pytest.mark.parametrize("name", CASES)
def test_each_layers_gradient_agrees_with_finite_differences(name):
    problem = problem_for(name)
    problem.learner.learn(problem.rollout, 0.0)
    assert_gradient(problem, 10 * problem.learner.arrays()["momentum"].astype(float))


@pytest.mark.parametrize("name", ["memory", "turns"])
def test_a_long_rollout_is_learnt_in_pieces_that_start_with_the_right_states(name, monkeypatch):
    monkeypatch.setattr("batchsim.learn.ppo.steps_in_a_sequence", lambda *_: 5)
    problem = problem_for(name, minibatch_size=1000)
    memories = [problem.run(which, problem.weights)[2] for which in (0, 1)]
    problem.learner.learn(problem.rollout, 0.0)
    held = [{row: each[row] for row in range(5, len(problem.x), 5)} for each in memories]
    assert_gradient(problem, 10 * problem.learner.arrays()["momentum"].astype(float), held)


@pytest.mark.parametrize("name", CASES)
def test_values_and_those_after_a_time_limit_have_the_right_memory(name):
    problem = problem_for(name)
    values, following, memories = problem.run(1, problem.weights)
    problem.learner.learn(problem.rollout, 0.0)
    batch, valid = problem.learner._batches._batch, problem.rollout.valid
    cut = problem.rollout.truncated.copy()
    cut[-1] = valid[-1]
    assert_allclose(batch.values[valid.ravel()], values[valid, 0], atol=1e-3)
    assert_allclose(batch.next_values[cut.ravel()], following[cut, 0], atol=1e-3)
    if problem.learner.policy.state_size:
        kept = problem.learner.arrays()["critic_memory"].reshape(memories[-1].shape)
        assert_allclose(kept[valid[-1]], memories[-1][valid[-1]], atol=1e-3)


@pytest.mark.parametrize("name", ["one-hot", "grid", "wide memory", "both"])
def test_any_number_of_threads_gives_the_same_bits(name, monkeypatch):
    monkeypatch.setattr("batchsim.compiler.backend.pool.allowed_threads", lambda: 8)
    monkeypatch.setattr("batchsim.learn.nn.actor_critic._WORK_FOR_A_THREAD", 1)
    seen, _, _, settings = CASES[name]

    def trained(threads):
        more = {"threads": threads, "minibatch_size": 600, "epochs": 2}
        problem = Problem(seen, Discrete(3), 8, 150, **settings | more)
        return problem.learner.learn(problem.rollout, 0.01), problem.learner.arrays()

    measures, arrays = trained(1)
    for other_measures, other_arrays in map(trained, (2, 5)):
        assert other_measures == measures
        for key, array in arrays.items():
            assert_array_equal(other_arrays[key], array)


def test_only_the_rows_of_inputs_that_were_set_take_a_step():
    problem = Problem(Discrete(500), Discrete(3), 1, 600, hidden=(8,), minibatch_size=600)
    learner, rollout = problem.learner, problem.rollout
    for shown in ([3, 499], [64, 65, 130]):
        rollout.observations = np.resize(shown, 600)
        before = learner.policy.layers()[0][0].copy()
        learner.learn(rollout, 0.01)
        moved = (learner.policy.layers()[0][0] != before).any(axis=0)
        assert np.flatnonzero(moved).tolist() == shown


@pytest.mark.parametrize("name", [name for name in CASES if name != "turns"])
def test_outputs_are_those_of_pytorchs_layers(name):
    torch = pytest.importorskip("torch")
    functional, (seen, _, _, settings) = torch.nn.functional, CASES[name]
    policy = learner_for(seen, Discrete(5), **settings).policy
    layout, weights, size = policy.architecture.encoder, policy.weights, policy.state_size
    observations, flat = observations_in(seen, 45)
    mean, factor, limit = policy.scaling
    x = np.clip((flat - mean) * factor, -limit, limit).astype(np.float32)
    state = np.random.default_rng(0).uniform(-1, 1, (45, size)).astype(np.float32)

    def tensors(arrays):
        return [torch.tensor(each.copy()) for each in arrays]

    pieces = np.hsplit(x, np.cumsum([part.flat_size for part in layout.parts])[:-1])
    for index, own in enumerate(pieces):
        if layout.convolutions[index]:
            own = torch.tensor(
                channels_first(layout.parts[index], layout.plan.parts[index].axis, own)
            )
            kernels = layout.kernels(weights, index)
            for (layer, *_), kernel in zip(layout.convolutions[index], kernels, strict=True):
                down, across = (-np.array(own.shape[2:]) % layer.strides).tolist()
                own = functional.pad(own, (0, across, 0, down))
                own = functional.conv2d(own, *tensors(kernel), layer.strides).relu()
            pieces[index] = own.permute(0, 2, 3, 1).flatten(1).numpy()
    x, linears = torch.tensor(np.hstack(pieces)), policy.architecture.linears(weights)
    for depth, each in enumerate(linears[:-1], 1):
        if size and depth == len(layout.widths):
            cell = torch.nn.GRUCell(x.shape[1], size).requires_grad_(False)
            names = ("weight_ih", "bias_ih", "weight_hh", "bias_hh")
            both = tensors([*each, *layout.recurrent(weights)])
            cell.load_state_dict(dict(zip(names, both, strict=True)))
            x = following = cell(x, torch.tensor(state))
        else:
            x = functional.linear(x, *tensors(each))
            x = x.relu() if layout.plan.convolves and depth == 1 else x.tanh()
    logs = functional.linear(x, *tensors(linears[-1])).log_softmax(1).numpy()

    player = policy.exploring(0)
    player.states = state[:, None].copy() if size else None
    actions, extras = player(observations, first=False)
    assert_allclose(extras["log_probs"], logs[np.arange(45), actions], atol=1e-3)
    if size:
        assert_allclose(policy.predict(observations, state)[1], following, atol=1e-3)
