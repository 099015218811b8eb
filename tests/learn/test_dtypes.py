"""A vector observation of any dtype is learnt from as its float32 values are."""

import numpy as np
import pytest
from learn.stored import SMALL, Dice
from learn.toys import assert_same_runs

import batchsim


@pytest.mark.parametrize("dtype", ["float64", "float16", "int64", "uint16"])
def test_training_is_that_of_float32(dtype):
    options = {"total_steps": 200, "frame_stack": 2, "eval_every": 100, **SMALL}
    run, plain = (batchsim.train_ppo(Dice, dtype=each, **options) for each in (dtype, "float32"))
    assert_same_runs(run, plain)
    assert run.evaluations == plain.evaluations


@pytest.mark.parametrize("dtype", ["float64", "int64", "uint8"])
def test_a_policy_learns_and_its_exports_take_the_env_s_arrays(dtype, tmp_path):
    policy = batchsim.train_ppo(Dice, total_steps=20_000, dtype=dtype).policy
    env = batchsim.make(Dice, 50, dtype=dtype)
    assert batchsim.evaluate(policy, env, 50, seed=0).returns.mean() == 5
    rollout = batchsim.collect(env, policy, 1)
    (seen,), (actions,) = rollout.observations, rollout.actions
    assert seen.dtype == dtype

    pytest.importorskip("onnx")
    policy.to_onnx(path := tmp_path / "policy.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(str(path))
    np.testing.assert_array_equal(session.run(None, {"observations": seen})[0], actions)
    pytest.importorskip("torch")
    np.testing.assert_array_equal(policy.to_torch()(seen), actions)
