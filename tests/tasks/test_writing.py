"""Python that a newcomer writes in a rule gives the same numbers, compiled or not."""

import math

import numpy as np
import pytest
from tasks.cells import toy

import batchsim

both_ways = pytest.mark.parametrize("compiled", [True, False])


def stepped(task, action, compiled, steps=1, **options):
    env = batchsim.make(task, 3, compiled=compiled, **options)
    env.reset(seed=0)
    for _ in range(steps):
        result = env.step([action] * 3)
    return env, result


@both_ways
def test_helpers_and_constants(compiled):
    task = toy(
        top="""
            from collections import namedtuple
            MOVES, WALLS, GAINS = [(0, 1), (1, 0)], {(1, 0), (2, 2)}, [0, 0.5]
            CONFIG = namedtuple("Config", "size gain")(4, 0.25)
            class Move(enum.IntEnum):
                RIGHT = 0
                DOWN = 1
            def factorial(n):
                return 1 if n < 2 else n * factorial(n - 1)
            def push(state, by=10.0):
                state.x += by
        """,
        members="""
            LIMIT = 7
            def twice(value):
                return 2 * value
        """,
        reset="pass",
        step="""
            down, right = MOVES[action]
            state.flag = (down, right) in WALLS and action in {1, 5} and action == Move.DOWN
            state.count = Toy.twice(Toy.LIMIT) + factorial(CONFIG.size) + state.flag
            push(state)
            push(state, by=GAINS[action])
            def scaled(value):
                return value * CONFIG.gain * params.speed
            match action:
                case 1:
                    state.x += scaled(1)
        """,
    )
    _, (observations, *_) = stepped(task, 1, compiled)
    assert observations.tolist() == [[10.75, 39]] * 3


@both_ways
def test_numpy_and_math_on_numbers(compiled):
    task = toy(
        reset="pass",
        step="""
            state.x = np.clip(state.x + 5, -1, 1.5) + np.sin(0.5) + sin(action) + np.cos(2)
            state.x += np.where(state.flag, 10, 0.125) + np.clip(-3.0, 0, None)
            state.count = np.clip(state.count + 9, 0, 4) + np.sign(-2) + round(1.6) + int(state.x)
        """,
        observe="return np.array([state.x, state.count], dtype=np.float32)",
    )
    x = 1.5 + math.sin(0.5) + math.sin(1) + math.cos(2) + 0.125
    _, (observations, *_) = stepped(task, 1, compiled)
    np.testing.assert_allclose(observations, [[x, 4 - 1 + 2 + int(x)]] * 3, rtol=1e-6)


@both_ways
def test_array_state_takes_tuples_lists_and_other_arrays(compiled):
    task = toy(
        space="Box(-1, 1, (2,))",
        step="""
            state.pos = np.clip(action, -0.5, 0.5)
            state.pos += 1
            state.pos = state.pos[::-1]
            state.cell = (1, state.count)
            state.cell = [state.cell[1] + 3, state.cell[0]]
            state.grid = np.array([[1, 2], [3, 4]])
            state.grid = state.grid.T + np.zeros(2, dtype=int) + state.pos.astype(bool) - 1
            state.flag = any([v > 1 for v in state.pos]) and not all(state.pos > 1)
        """,
        observe="return [value for value in state.pos]",
    )
    env, (observations, *_) = stepped(task, [0.25, -1.0], compiled)
    assert observations.tolist() == [[0.5, 1.25]] * 3
    assert env.get_attr("flag").all()
    assert env.get_attr("cell").tolist() == [[3, 1]] * 3
    assert env.get_attr("grid").tolist() == [[[1, 3], [2, 4]]] * 3


@both_ways
def test_multi_discrete_actions_tables_and_random_steps(compiled):
    task = toy(
        space="MultiDiscrete([3, 2])",
        reset="pass",
        step="""
            prize, sign = action
            state.x += rng.random()
            state.count += tables.prizes[prize] * (-1 if sign else 1)
        """,
        outcome="state.count, False, state.count < -3",
    )
    _, (observations, rewards, _, truncated, _) = stepped(task, [2, 1], compiled, steps=2)
    draws = [np.random.default_rng(lane).random(2).sum() for lane in range(3)]
    np.testing.assert_allclose(observations[:, 0], draws, rtol=1e-6)
    assert rewards.tolist() == [-4] * 3
    assert truncated.all()


@both_ways
@pytest.mark.parametrize("frame_stack", [1, 2])
def test_out_starts_as_zeros(compiled, frame_stack):
    task = toy(step="state.count = 1 - state.count", observe="out[state.count] = 1")
    _, (observations, *_) = stepped(task, 0, compiled, copy=False, frame_stack=frame_stack)
    assert observations[:, -2:].tolist() == [[0, 1]] * 3


def test_a_task_made_in_a_function_keeps_its_own_constants():
    def task_paying(reward):
        class Paying(toy()):
            def step(state):
                return reward, False

        return Paying

    assert [stepped(task_paying(pay), 0, True)[1][1][0] for pay in (2.0, 3.0)] == [2.0, 3.0]


def test_print_works_uncompiled(capsys):
    stepped(toy(step="print(f'{params} {action}')"), 1, compiled=False)
    assert capsys.readouterr().out.count("speed=") == 3


def test_a_loop_that_stays_scalar_compiles_quietly(capfd, monkeypatch, tmp_path):
    monkeypatch.setenv("BATCHSIM_CACHE_DIR", str(tmp_path))
    stepped(toy(step="state.x = math.tanh(state.x) + tables.prizes[action]"), 1, compiled=True)
    assert capfd.readouterr() == ("", "")
