import numpy as np
import pytest
from engine.toys import Walk
from stepping import FLAT
from tasks.cells import toy

import batchsim


@pytest.mark.slow
@pytest.mark.parametrize("task", FLAT)
def test_built_in_tasks_pass(task):
    assert batchsim.check_task(task, 5, steps=125) is None


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("Pendulum-v1", {"rescale_action": (0, 1), "frame_stack": 2, "g": batchsim.Uniform(2, 9)}),
        ("Acrobot-v1", {"state_dtype": "float32", "autoreset_mode": "disabled", "copy": False}),
        ("CartPole-v1", {"num_envs": 3, "gravity": [1, 2, 3], "compiled": False}),
        ("Trading-v0", {"lanes": [batchsim.LaneConfig(1, 9, 0), batchsim.LaneConfig(3, 7, 1)]}),
    ],
)
def test_it_takes_the_options_of_make(task, options):
    assert batchsim.check_task(task, steps=25, **options) is None


@pytest.mark.parametrize(
    "options", [{"steps": 0}, {"seed": -1}, {"gravty": 1}, {"autoreset_mode": "never"}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        batchsim.check_task("CartPole-v1", **options)


NEIGHBOUR = "np.lib.stride_tricks.as_strided(state.pos, (3,), (8,))[2]"


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        (
            {"step": "state.count += 30 * action  # !\nstate.flag = True"},
            r"at step 4: observation\[1\] is 120.0, but observation_space allows -100.0 to 100.0",
        ),
        ({"reset": "state.x = 500  # !"}, r"lane 0 of Toy, after reset: observation\[0\] is 500"),
        ({"observe": "return state.x * 500, 0  # !"}, "widen the space"),
        ({"step": "y = state.pos[0] / state.pos[1]  # !\nstate.x = y"}, r"observation\[0\] is nan"),
        ({"outcome": "-math.inf, False  # !"}, "reward is -inf"),
        ({"step": "state.x = math.sqrt(state.x)  # !"}, "lane 2 of Toy: .*(domain|nonnegative)"),
        (
            {
                "members": "check_bounds = False",
                "step": "state.count = (action + 3) ** 50 % 7  # !",
            },
            "state.count is . compiled, and . uncompiled",
        ),
        ({"observe": "state.pos[0] += 1  # !\nreturn state.pos[0] + 0.5, 0"}, "read-only"),
        (
            {"members": "def __init__(self):  # !\n    self.tables.prizes = np.random.rand(3)"},
            "its Tables differ each time",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_fault_is_explained_with_its_line(parts, words):
    task = toy(**parts)
    with pytest.raises(ValueError, match=words) as caught:
        batchsim.check_task(task, steps=20)
    assert str(caught.value).endswith(task.marked)


@pytest.mark.parametrize(
    "parts",
    [
        {"top": "import os", "step": "state.x = os.urandom(1)[0]  # !"},
        {"outcome": f"{NEIGHBOUR}, False  # !"},
    ],
)
def test_leaving_the_seed_or_the_lane_is_refused(parts):
    task = toy(**parts)
    with pytest.raises(TypeError, match=r"cannot call urandom|could reach another lane") as caught:
        batchsim.check_task(task, steps=20)
    assert str(caught.value).endswith(task.marked)


def test_rounding_in_a_chaotic_task_is_no_fault():
    task = toy(step="state.x = math.sin(40 * state.x + 1)")
    assert batchsim.check_task(task, steps=60) is None
    envs = [batchsim.make(task, 20, compiled=compiled) for compiled in (True, False)]
    for env in envs:
        env.reset(seed=0)
        for _ in range(60):
            env.step(np.zeros(20, int))
    assert not np.allclose(*(env.get_attr("x") for env in envs), atol=0.1)


def test_a_wrong_picture_is_a_fault():
    task = toy(members="def render(state):\n    return np.zeros((4, 4))")
    with pytest.raises(ValueError, match="render must return uint8"):
        batchsim.check_task(task, steps=1)


def test_a_slow_line_is_printed(capsys):
    class Sleepy(Walk):
        def step(state):
            return np.arange(state.stamina * 50).sum(), False

    batchsim.check_task(Sleepy, 2, steps=2)
    printed = capsys.readouterr().out.splitlines()
    assert printed == batchsim.make(Sleepy).slow_lines()
    assert "test_check_task.py, line" in printed[0]


def test_a_task_that_does_not_compile_is_checked_as_plain_python():
    batchsim.check_task(toy("state.count = len(f'{state.x}')"), steps=3, compiled=False)
    with pytest.raises(ValueError, match="reward is nan"):
        batchsim.check_task(toy("print()", outcome="math.nan, False"), steps=3, compiled=False)
