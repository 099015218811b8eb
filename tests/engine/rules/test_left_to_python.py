"""A task that Numba would compile, and batchsim cannot, runs as Python and says why."""

import re

import numpy as np
import pytest
from tasks.cells import toy

import batchsim

STEPS = [
    "for v in {action, 3, 40}: state.x = v  # !",
    "state.x = {action, 9}.pop()  # !",
    "state.x = len('ab' * action + str(action))  # !",
    "state.x = f'{action}' == '1'  # !",
    "state.x = ord(chr(65 + action))  # !",
    "s = ''\nfor n in range(20): s += 'abcd'[(n + action) % 4]  # !\nstate.x = s.count('a')",
    "state.x = np.sqrt(np.int8(action))  # !",
    "it = iter(state.pos + action); next(it); state.x = next(it)  # !",
    "state.x = abs(np.roots(np.array([1j, action, 2]))).max()  # !",
    "state.x = np.var(state.pos * 1j + action)  # !",
    "state.x = (state.grid + np.eye(2)[0]).sum(axis=action)[0]  # !",
    "z = np.zeros(1, RECORD)  # !\nz['a'] = action; state.x = z['a'][0]",
]


@pytest.mark.parametrize("step", STEPS)
def test_it_gives_pythons_result_and_names_the_line(step):
    task = toy(step, top="RECORD = np.dtype([('a', float)])")
    env, plain = (batchsim.make(task, 2, compiled=flag) for flag in (True, False))
    with pytest.warns(RuntimeWarning, match=rf"(?s)plain Python.*{re.escape(task.marked)}"):
        env.reset(seed=0)
    plain.reset(seed=0)
    np.testing.assert_array_equal(env.step([0, 1])[0], plain.step([0, 1])[0])
    assert not env.compiled
    assert task.marked in env.slow_lines()[0]


@pytest.mark.filterwarnings("ignore:Toy runs as plain Python")
def test_it_is_collected_and_trained_before_any_reset():
    task = toy(STEPS[0], members="max_episode_steps = 5")
    rollout = batchsim.collect(batchsim.make(task, 2), lambda obs: np.ones(2, int), 3)
    assert rollout.rewards.tolist() == [[1, 1]] * 3
    assert batchsim.train_ppo(task, num_envs=4, total_steps=256).steps >= 256


@pytest.mark.filterwarnings("ignore:Toy runs as plain Python")
@pytest.mark.parametrize(
    ("top", "change"),
    [
        ("A = np.zeros(2)", "A[0] += n"),
        ("A = np.zeros((2, 2))", "row = A[n]; row[0] += 1"),
        ("A = np.zeros(2, complex)", "A[0] += 1"),
        ("D = {'n': 0}", "D['n'] += n"),
        ("L = []\ndef note(n): L.append(n)", "note(n)"),
    ],
)
def test_its_lanes_still_share_nothing(top, change):
    env = batchsim.make(toy(f"n = len(str(action))\n{change}", top=top), 2)
    env.reset(seed=0)
    with pytest.raises(TypeError, match="all lanes share"):
        env.step([0, 1])
