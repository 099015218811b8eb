"""Both exports of networks with an encoder or offsets, and of their probabilities."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from learn.nn.reference import learner_for, observations_in
from learn.nn.test_encoders import CASES
from learn.nn.test_export import session_of
from numpy.testing import assert_allclose, assert_array_equal

from batchsim.cli.main import main

ROWS, ACTION = 40, MultiDiscrete([3, 2, 4])


@pytest.fixture(params=["onnx", "torch"])
def exported(request, tmp_path):
    """Gives the actions, any next state, and the probabilities."""
    library = pytest.importorskip(request.param)

    def in_onnx(policy, seen, state, mask):
        policy.to_onnx(tmp_path / "policy.onnx", probabilities=True)
        feed = (seen if isinstance(seen, dict) else {"observations": seen}) | {"action_mask": mask}
        feed |= {} if state is None else {"state": state}
        names = ["actions", *["next_state"] * (state is not None), "probabilities"]
        return session_of(tmp_path / "policy.onnx").run(names, feed)

    def in_torch(policy, seen, state, mask):
        tensors = policy.spaces.observation.map(library.as_tensor, seen)
        given = (tensors,) if state is None else (tensors, state)
        return [each.numpy() for each in policy.to_torch(True)(*given, action_mask=mask)]

    return in_onnx if request.param == "onnx" else in_torch


def assert_acts_alike(exported, policy, seen):
    policy, random = replace(policy.frozen(), masked=True), np.random.default_rng(0)
    mask = (random.random((ROWS, 9)) < 0.6) | np.isin(np.arange(9), [0, 4, 6])
    state = policy.predict(seen, action_mask=mask)[1]
    actions, *following, probabilities = exported(policy, seen, state, mask)
    expected, expected_state = policy.predict(seen, state, action_mask=mask)
    assert_array_equal(actions, expected, strict=True)
    assert_allclose(following, [] if state is None else [expected_state], atol=1e-4)

    player = policy.exploring(0)
    player.states = None if state is None else state[:, None].copy()
    drawn, extras = player(seen, mask, first=False)
    chances = np.take_along_axis(probabilities, drawn + np.array([0, 3, 5]), 1)
    assert_allclose(np.log(chances).sum(axis=1), extras["log_probs"], atol=1e-4)
    assert_allclose(np.add.reduceat(probabilities, [0, 3, 5], axis=1), 1, atol=1e-5)
    assert_array_equal(probabilities > 0, mask)


@pytest.mark.parametrize("name", [name for name in CASES if name != "turns"])
def test_every_encoder(exported, name):
    seen, _, _, settings = CASES[name]
    policy = learner_for(seen, ACTION, **settings).policy
    assert_acts_alike(exported, policy, observations_in(seen, ROWS)[0])


@pytest.mark.parametrize("network", ["mlp", "gru"])
def test_offsets(exported, network):
    seen = Dict(near=Box(-1, 1, (2,)), time=Box(2e9, 2e9 + 1, (3,), np.float64))
    policy = learner_for(seen, ACTION, network=network).policy
    policy.offsets[2:] = 2e9
    assert_acts_alike(exported, policy, observations_in(seen, ROWS)[0])


def test_the_module_is_called_as_predict_is():
    torch = pytest.importorskip("torch")
    policy = learner_for(Box(-1, 1, (3,)), Box(-9, 9), network="gru").policy.frozen()
    seen, first = observations_in(Box(-1, 1, (2, 3)), 5)[0], np.arange(5) < 2
    module, (_, state) = policy.to_torch(), policy.predict(seen)
    assert_allclose(module(torch.tensor(seen))[1], state, atol=1e-5)
    for found, expected in zip(
        module(seen, state, first), policy.predict(seen, state, first), strict=True
    ):
        assert_allclose(found, expected, atol=1e-5)
    with pytest.raises(ValueError, match="only discrete actions have probabilities"):
        policy.to_torch(probabilities=True)


def test_the_command_and_a_key_named_state(tmp_path):
    pytest.importorskip("onnx")
    policy = learner_for(Dict(state=Discrete(3)), Discrete(2), network="gru").policy
    policy.frozen().save(tmp_path / "p.npz")
    assert not main(["export", str(tmp_path / "p.npz"), "--probabilities"])
    session = session_of(tmp_path / "p.onnx")
    assert [each.name for each in session.get_inputs()] == ["observations.state", "state"]
    assert [each.name for each in session.get_outputs()] == [
        "actions",
        "next_state",
        "probabilities",
    ]
