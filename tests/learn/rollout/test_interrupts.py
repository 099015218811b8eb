"""Ctrl-C stops a rollout soon, and leaves the env where a shorter one would have."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from learn.toys import assert_same_rollouts

import batchsim


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("is_compiled", [True, False])
def test_the_env_goes_on_as_after_a_shorter_rollout(threads, is_compiled):
    policy = batchsim.train_ppo("CartPole-v1", total_steps=1, hidden=(256, 256)).policy
    env, control = (batchsim.make("CartPole-v1", 64, num_threads=threads) for _ in range(2))
    player, other = policy.exploring(0), policy.exploring(0)
    playing = player if is_compiled else player.__call__
    for each, who in ((env, playing), (control, other)):
        each.reset(seed=0)
        batchsim.collect(each, who, 40)  # All is compiled before the signal.

    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        timer.start()
        batchsim.collect(env, playing, 50_000)
    assert player.step < 25_000

    # A Python policy may have been asked once more than the env has stepped.
    if player.step > 41:
        batchsim.collect(control, other, player.step - 41)
    if not np.array_equal(control.observations, env.observations):
        batchsim.collect(control, other, 1)
    assert other.step == player.step or not is_compiled
    assert_same_rollouts(batchsim.collect(env, policy, 60), batchsim.collect(control, policy, 60))


def test_ctrl_c_just_after_a_thread_is_woken_leaves_none_stepping(monkeypatch):
    policy = batchsim.train_ppo("CartPole-v1", total_steps=1, hidden=(256, 256)).policy
    env, control = (batchsim.make("CartPole-v1", 64, num_threads=2) for _ in range(2))
    late = []

    def submit(_, *call):
        late.append(call)
        raise KeyboardInterrupt

    for each in (env, control):
        each.reset(seed=0)
    with suppress(KeyboardInterrupt), monkeypatch.context() as patch:
        patch.setattr("batchsim.compiler.staging.team._free_crews", [])  # So that none is awake.
        patch.setattr(ThreadPoolExecutor, "submit", submit)
        batchsim.collect(env, policy, 1000)
    if not late:
        pytest.skip("one core")
    np.testing.assert_array_equal(env.observations, control.observations)
    late[0][0](*late[0][1:])  # The thread comes at last, and finds nothing to do.
    np.testing.assert_array_equal(env.observations, control.observations)
    assert_same_rollouts(batchsim.collect(env, policy, 5), batchsim.collect(control, policy, 5))
