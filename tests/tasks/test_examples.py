"""The example tasks, as files and as notebook cells."""

import pickle
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from processes import run_python
from stepping import MODES, assert_identical, play, random_actions
from tasks.cells import run_cell

import batchsim

ROOT = Path(__file__).parents[2]
CARTPOLE, GRIDWORLD = (ROOT / "examples" / f"{name}.py" for name in ("cartpole", "gridworld"))


def cartpole_cell():
    return run_cell(CARTPOLE.read_text(), "CartPole")


@pytest.mark.parametrize("mode", MODES)
def test_a_cell_gets_every_mode_stacking_seeding_and_snapshots(mode):
    own, built_in = (
        batchsim.make(task, 19, autoreset_mode=mode, frame_stack=3)
        for task in (cartpole_cell(), "CartPole-v1")
    )
    actions = random_actions(own, 80)
    assert_identical(own.reset(seed=5), built_in.reset(seed=5))
    start = own.snapshot()
    played = play(own, actions)
    for got, expected in zip(played, play(built_in, actions), strict=True):
        np.testing.assert_allclose(got[0], expected[0], atol=1e-5)
        assert_identical(got[1:-1], expected[1:-1])
    assert sum(result[-1]["first"].sum() for result in played) > 19

    own.restore(start)
    assert_identical(play(own, actions), played)


def test_the_cartpole_example_is_gymnasiums():
    own = batchsim.make(f"{CARTPOLE}:CartPole", 4)
    reference = gymnasium.make_vec("CartPole-v1", 4, vectorization_mode="sync")
    np.testing.assert_array_equal(own.reset(seed=0)[0], reference.reset(seed=0)[0])
    for actions in random_actions(own, 100):
        for got, expected in zip(own.step(actions)[:4], reference.step(actions), strict=False):
            np.testing.assert_allclose(got, expected, atol=1e-5)


def test_the_cartpole_example_has_no_slow_line():
    assert batchsim.make(cartpole_cell()).slow_lines() == []


def test_an_env_of_a_cell_opens_in_a_process_without_that_cell(tmp_path):
    env = batchsim.make(cartpole_cell(), 2)
    env.reset(seed=0)
    (tmp_path / "env").write_bytes(pickle.dumps(env))
    script = "import pickle; print(pickle.load(open('env', 'rb')).step([0, 1])[0].tolist())"
    assert run_python(script, cwd=tmp_path) == str(env.step([0, 1])[0].tolist())


def test_a_task_file_may_import_its_neighbours(tmp_path):
    (tmp_path / "toy_physics.py").write_text("PAY = 2.5\ndef pay(n):\n    return PAY * n\n")
    source = CARTPOLE.read_text().replace("return 1.0,", "return toy_physics.pay(2),")
    (tmp_path / "mine.py").write_text(source.replace("import math", "import math, toy_physics"))
    env = batchsim.make(f"{tmp_path}/mine.py:CartPole")
    env.reset()
    assert env.step([0])[1] == 5.0


def test_the_grid_world_follows_its_map():
    env = batchsim.make(f"{GRIDWORLD}:GridWorld", 1, slip=0.0)
    env.reset(seed=0)
    env.set_attr("column", 1)
    up, right = 0, 1
    steps = [env.step([move]) for move in [right, up, *[right] * 4, *[up] * 4]]
    assert [step[4]["bumped"][0] for step in steps] == [True] + [False] * 9
    assert [step[2][0] for step in steps] == [False] * 9 + [True]
    assert np.flatnonzero(steps[-1][0]).tolist() == [5]


@pytest.mark.slow
def test_the_grid_world_passes_its_check_and_is_learnt():
    script = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"
    assert float(run_python(script, GRIDWORLD).split()[2]) >= -12


def test_the_tutorial_shows_the_grid_world_example():
    code = GRIDWORLD.read_text().split('"""\n\n', 1)[1].split("\n\nif __name__")[0]
    assert code in (ROOT / "docs" / "tasks.md").read_text()
