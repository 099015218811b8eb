"""An exported policy acts as the policy does, in ONNX Runtime and in PyTorch."""

import io
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from gymnasium.vector import SyncVectorEnv
from gymnasium.vector.utils import batch_space

import batchsim
from batchsim.cli.main import main

ROWS = 300
VECTOR = Box(-50, 200, (5,))
IMAGE = Box(0, 255, (3, 4, 2), np.uint8)
CASES = {
    "vector": (VECTOR, Box(np.float32([-1, 2, -np.inf]), np.float32([1, 5, np.inf]))),
    "doubles": (Box(-1, 1, (2, 3), np.float64), Box(0, 1, (2, 2), np.float64)),
    "numbers": (Box(0, 1, ()), Box(-1, 1, ())),
    "image": (IMAGE, Discrete(5, start=-2)),
    "discrete": (Discrete(7, start=3), MultiBinary(3)),
    "choices": (MultiDiscrete([[2, 3], [4, 1]]), MultiDiscrete([4, 2, 3], start=[1, 0, -1])),
    "bits": (MultiBinary(4), Box(-2, 2, (2,), np.int32)),
    "dict": (Dict(image=IMAGE, turn=Discrete(4), on=Box(0, 1, (2,), bool)), Discrete(3)),
}
MASK_SIZES = {"image": 5, "choices": 9, "dict": 3}


class Noise(gymnasium.Env):
    def __init__(self, seen, action, mask_size):
        self.observation_space, self.action_space = seen, action
        self.info = {"action_mask": np.ones(mask_size, bool)} if mask_size else {}

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(0)
        return self.observation_space.sample(), self.info

    def step(self, action):
        return self.observation_space.sample(), 1.0, False, False, self.info


def scrambled(env, **settings):
    """With the scaling that training found, and weights that reach every action and bound."""
    policy = batchsim.train_ppo(env, total_steps=1, rollout_steps=16, **settings).policy
    weights = np.random.default_rng(0).normal(0, 0.7, policy.weights.shape)
    return replace(policy, weights=weights.astype(np.float32))


def policy_for(seen, action, mask_size=0, hidden=(9, 6)):
    return scrambled(SyncVectorEnv([lambda: Noise(seen, action, mask_size)]), hidden=hidden)


def samples(space):
    batch = batch_space(space, ROWS)
    batch.seed(1)
    return batch.sample()


def session_of(path):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    onnx.checker.check_model(str(path), full_check=True)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    return runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


@pytest.fixture(params=["onnx", "torch"])
def exported(request, tmp_path):
    library = pytest.importorskip(request.param)

    def in_onnx(policy, seen, mask=None):
        policy.to_onnx(tmp_path / "policy.onnx")
        feed = seen if isinstance(seen, dict) else {"observations": seen}
        feed = feed | ({} if mask is None else {"action_mask": mask})
        return session_of(tmp_path / "policy.onnx").run(["actions"], feed)[0]

    def in_torch(policy, seen, mask=None):
        tensors = policy.spaces.observation.map(library.as_tensor, seen)
        return policy.to_torch()(tensors, mask).numpy()

    return in_onnx if request.param == "onnx" else in_torch


@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_space(exported, case):
    policy, seen = policy_for(*CASES[case]), samples(CASES[case][0])
    actions = exported(policy, seen)
    np.testing.assert_allclose(actions, policy(seen), atol=2e-5, strict=True)
    assert len(np.unique(actions)) > 1


@pytest.mark.parametrize("hidden", [(), (9, 6)])
def test_extreme_inputs_are_clipped_and_so_are_their_actions(exported, hidden):
    policy, seen = policy_for(*CASES["vector"], hidden=hidden), samples(Box(-1e9, 1e9, (5,)))
    actions = exported(policy, seen)
    np.testing.assert_allclose(actions, policy(seen), atol=2e-5)
    assert (actions[:, :2].min(0).tolist(), actions[:, :2].max(0).tolist()) == ([-1, 2], [1, 5])


@pytest.mark.parametrize("case", MASK_SIZES)
def test_masks(exported, case):
    policy, seen = policy_for(*CASES[case], MASK_SIZES[case]), samples(CASES[case][0])
    mask = np.random.default_rng(0).random((ROWS, MASK_SIZES[case])) < 0.4
    actions = exported(policy, seen, mask)
    np.testing.assert_array_equal(actions, policy(seen, mask), strict=True)
    assert (actions != policy(seen, np.ones_like(mask))).any()


class Shelves(batchsim.Task):
    """Four items, each with a number and a flag for being there, and one number that all see."""

    observation_space = Box(-1, 1, (9,))

    def __init__(self, action, budget):
        self.action_space, self.budget = action, budget

    def like_items(self):
        return batchsim.Items(np.arange(4)[:, None], [8], present=range(4, 8), budget=self.budget)

    def reset():
        pass

    def step():
        return 0.0, False

    def observe(out):
        for place in range(9):
            out[place] = place / 9


@pytest.mark.parametrize(
    ("action", "budget"), [(Box(-1, 1, (4,)), 1.5), (MultiDiscrete([3] * 4, start=[-1] * 4), None)]
)
def test_the_network_shared_by_items(exported, action, budget):
    env = batchsim.make(Shelves, 2, frame_stack=2, compiled=False, action=action, budget=budget)
    policy, seen = (
        scrambled(env, hidden=(8,), normalize_observations=False),
        samples(Box(-1, 1, (18,))),
    )
    seen[:, 13:17] = seen[:, 13:17] > -0.5
    actions = exported(policy, seen)
    np.testing.assert_allclose(actions, policy(seen), atol=2e-5, strict=True)
    assert not actions[seen[:, 13:17] == 0].any()
    assert np.abs(actions).sum(1).max() == pytest.approx(budget or 4, abs=1e-5)


def test_a_key_gives_way_to_the_graph_s_own_names(tmp_path):
    pytest.importorskip("onnx")
    seen = Dict(actions=VECTOR, action_mask=MultiBinary(3))
    policy_for(seen, Discrete(3), 3).to_onnx(tmp_path / "p.onnx")
    names = {each.name for each in session_of(tmp_path / "p.onnx").get_inputs()}
    assert names == {"observations.actions", "observations.action_mask", "action_mask"}


@pytest.mark.slow
def test_the_module_is_an_ordinary_one():
    torch = pytest.importorskip("torch")
    policy, seen = policy_for(*CASES["vector"]), torch.as_tensor(samples(VECTOR))
    module = policy.to_torch()
    torch.save(module, stream := io.BytesIO())
    loaded = torch.load(io.BytesIO(stream.getvalue()), weights_only=False)
    for other in (loaded, torch.export.export(module, (seen,)).module()):
        assert torch.equal(other(seen), module(seen))
    assert module(seen.reshape(100, 3, 5)).shape == (100, 3, 3)
    assert module(seen[0].tolist()).shape == (3,)
    with pytest.raises(ValueError, match="shape"):
        module(seen.T)
    module.requires_grad_()(seen).sum().backward()
    assert all(each.grad.any() for each in module.parameters())


def test_the_command_exports_a_released_policy(tmp_path):
    pytest.importorskip("onnx")
    sample = Path(__file__).parents[1] / "samples/policy-1.npz"
    assert main(["export", str(sample), "--out", str(tmp_path / "p.onnx")]) == 0
    seen = np.float32([[0, 0, 0.1, 0.5], [0, 0, -0.1, -0.5]])
    assert session_of(tmp_path / "p.onnx").run(None, {"observations": seen})[0].tolist() == [1, 0]
