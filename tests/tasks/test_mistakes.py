"""A mistake in a rule gets a short message that names its line; an exception names its lane too."""

import re

import numpy as np
import pytest
from processes import run_python
from tasks.cells import toy

import batchsim

BOX = "Box(-1, 1, (2,))"


def failure(task, compiled=True):
    def use():
        env = batchsim.make(task, 2, compiled=compiled)
        env.reset(seed=0)
        env.step(np.ones(env.action_space.shape, int))

    with pytest.raises(Exception, match=re.escape(task.marked)) as caught:
        use()
    assert len(str(caught.value)) < 250
    return caught.value


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"step": "state.cuont = 1  # !"}, "Did you mean 'count'?"),
        ({"step": "state.x = params.sped  # !"}, "Did you mean 'speed'?"),
        ({"step": "state.x = SIZE  # !"}, "name 'SIZE' is not defined"),
        ({"step": "state.x = math.sine(1)  # !"}, "module 'math' has no attribute 'sine'"),
        ({"step": "params.speed = 2  # !"}, "params.speed is read-only"),
        ({"step": "tables.prizes[0] = 2  # !"}, "read-only"),
        ({"step": "state.count += 0.5  # !"}, "state.count holds integers"),
        ({"step": "state.count /= 2  # !"}, "state.count holds integers"),
        ({"step": "state.cell = state.pos  # !"}, "state.cell holds integers"),
        ({"step": "state.x = action  # !", "space": BOX}, "state.x holds one number"),
        ({"step": "state['x'] = 1  # !"}, "declare x in class State, and write state.x"),
        ({"step": "state.x = params['speed']  # !"}, "write params.speed"),
        ({"step": "state.cell.append(1)  # !"}, "an array of fixed size"),
        ({"step": "state.pos = 0  # !"}, "must keep its shape"),
        ({"step": "state.pos = (1, 2, 3)  # !"}, "must keep its shape"),
        ({"step": "state.x = state.pos[state.x]  # !"}, "integer"),
        ({"step": "state.grid[0, action + 1] = 1  # !"}, "out of bounds"),
        ({"step": "state.x = (1, 2)[action + 1]  # !"}, "out of range"),
        ({"step": "state.x = random.random()  # !"}, "random does not follow the lane's seed"),
        ({"reset": "state.x = np.random.rand()  # !"}, "np.random does not follow"),
        ({"top": "from random import gauss", "step": "gauss(0, 1)  # !"}, "gauss does not follow"),
        ({"top": "G = np.random.default_rng()", "step": "G.random()  # !"}, "G does not follow"),
        ({"step": "global calls\ncalls = 1  # !"}, "keep what changes in State"),
        ({"observe": "state.x = 0  # !\nreturn 1, 2"}, "state.x is read-only in a rule that"),
        ({"observe": "state.pos[0] += 1  # !\nreturn 1, 2"}, "read-only"),
        ({"observe": "row = state.grid[0]\nrow *= 2  # !\nreturn 1, 2"}, "read-only"),
        ({"top": "def f(s):\n    s.x += 1  # !", "observe": "f(state)\nreturn 1, 2"}, "read-only"),
        ({"observe": "return state.x  # !"}, "2, not 1"),
        ({"observe": "return np.zeros(3)  # !"}, "one number for each entry"),
        ({"observe": "return state.grid  # !"}, "a flat array"),
        ({"outcome": "state.flag, state.x  # !"}, "step must return (reward, terminated)"),
        ({"outcome": "state.pos, 1, False, False  # !"}, "step must return"),
        ({"reset": "return 0.0  # !"}, "return nothing"),
        ({"top": "def f(s):\n    return s.y  # !", "step": "f(state)"}, "no field 'y'"),
        ({"top": "def f(a):\n    return a[3]  # !", "step": "f(state.pos)"}, "out of bounds"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_named_compiled_or_not(parts, words, compiled):
    assert words in str(failure(toy(**parts), compiled))


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"top": "LOG = []", "step": "LOG.append(1)  # !"}, "append"),
        ({"step": "print(f'{state.x:.2f}')  # !"}, "compiled=False"),
        ({"step": "breakpoint()  # !"}, "compiled=False"),
        ({"step": "state.cell[0] += 0.5  # !"}, "holds integers"),
        ({"step": "state.cell += 0.5  # !"}, "array of integers"),
        ({"step": "state.x = action[0]  # !"}, "cannot be indexed"),
        ({"outcome": "1, False, {}  # !"}, "declare Info"),
        ({"top": "D = {}", "step": "D[action] = 1  # !"}, "all lanes share"),
        ({"top": "A = np.zeros(2)", "step": "A[0] += 1  # !"}, "read-only"),
        ({"top": "import time", "step": "state.x = time.time()  # !"}, "cannot call time"),
        ({"step": "np.lib.stride_tricks.as_strided(state.pos, (9,), (8,))  # !"}, "another lane"),
        ({"step": "n = len(str(action))\nprint(n)  # !"}, "compiled=False"),
        ({"top": "import os", "step": "n = len(str(action))\nos.urandom(n)  # !"}, "urandom"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_does_not_compile_is_named(parts, words):
    error = failure(toy(**parts))
    assert isinstance(error, TypeError)
    assert words in str(error)


def test_print_is_refused_also_where_a_library_has_replaced_it(monkeypatch):
    class Unconnected:
        def __call__(self, *args):
            pass

        def __getattr__(self, name):
            raise ConnectionError(name)

    monkeypatch.setattr("builtins.print", Unconnected())
    assert "print and breakpoint cannot be compiled" in str(failure(toy("print(action)  # !")))


def test_all_refusals_are_reported_together():
    step = """
        state.x = params.sped + 1
        if undefined(state.x) > 0:
            for item in state.cuont:
                print(item)
                params.speed = 1
    """
    task = toy(step, reset="state.x = random.random()", observe="return state.y, 0")
    with pytest.raises(TypeError) as caught:
        batchsim.make(task).reset()
    lines = str(caught.value).splitlines()[1:]
    wanted = ["'sped'", "'undefined'", "'cuont'", "print", "read-only", "'y'", "lane's seed"]
    assert len(lines) == len(wanted)
    for words, line in zip(wanted, lines, strict=True):
        assert re.search(rf"{words}.* \(<cell>, line \d+\)$", line)


def test_a_path_that_returns_something_else_is_named():
    env = batchsim.make(toy(step="if action:\n    return 1"))
    env.reset()
    assert env.step([0])[1] == 1
    with pytest.raises(TypeError, match=r"step must return .* not 1 \(<cell>, line \d+\)"):
        env.step([1])


def test_an_error_inside_numpy_has_its_line():
    error = failure(toy(step="state.flag = True if state.pos == 0 else False  # !"))
    assert isinstance(error, ValueError)
    assert str(error).startswith("lane 0 of Toy: The truth value")


def test_info_cannot_hide_the_envs_own_keys():
    with pytest.raises(ValueError, match="Info cannot have a field first"):
        batchsim.make(toy(members="class Info:\n    first: int"))


def test_a_rule_with_a_wrong_argument_is_refused_by_make():
    class Method(toy()):
        def step(self, action): ...

    class Misspelt(toy()):
        def step(state, actions): ...

    for task, words in ((Method, "takes no self"), (Misspelt, "Did you mean 'action'")):
        with pytest.raises(TypeError, match=words) as caught:
            batchsim.make(task)
        assert f"test_mistakes.py, line {task.step.__code__.co_firstlineno})" in str(caught.value)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(
    ("statement", "kind", "words"),
    [
        ("assert not action", AssertionError, "AssertionError"),
        ("assert not action, f'{params.speed:.2f}'", AssertionError, "1.00"),
        ("if action: raise KeyError('gone')", KeyError, "gone"),
        (
            "if action: raise ValueError(f'{action} at {state.pos}, {params.speed:>5.1f}!')",
            ValueError,
            "1 at [0. 0.],   1.0!",
        ),
    ],
)
def test_an_exception_keeps_its_class_and_message(statement, kind, words, compiled):
    task = toy(step=f"{statement}  # !")
    error = failure(task, compiled)
    assert type(error) is kind
    assert error.args[0].startswith("lane 0 of Toy: ")
    assert words in error.args[0]


def test_a_cell_that_is_run_again_raises_its_new_class_at_its_new_line():
    for gap in ("", "", "\n\n"):
        task = toy(top=f"{gap}class Stuck(Exception): ...", step="if action: raise Stuck('x')  # !")
        assert type(failure(task)) is task.step.__globals__["Stuck"]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("lane", [0, 2049, 4095])
@pytest.mark.parametrize("rule", ["reset", "step", "observe"])
def test_an_exception_in_any_lane_reaches_the_caller(rule, lane, threads):
    class Fragile(toy()):
        class Params:
            fails_in: int

        def reset(params):
            if params.fails_in == 1:
                raise ValueError("in reset")

        def step(params):
            if params.fails_in == 2:
                raise ValueError(f"in step, for {params.fails_in}")
            return 0.0, False

        def observe(params):
            if params.fails_in == 3:
                raise ValueError("in observe")
            return 0.0, 0.0

    env = batchsim.make(Fragile, 4096, num_threads=threads, max_episode_steps=1)
    env.reset(seed=0)
    actions = np.zeros(4096, int)
    if rule == "reset":
        env.step(actions)  # The next step is an autoreset.
    env.set_attr(
        "fails_in", (np.arange(4096) == lane) * {"reset": 1, "step": 2, "observe": 3}[rule]
    )
    assert env.threads_in_use == threads
    with pytest.raises(ValueError, match=f"^lane {lane} of Fragile: in {rule}"):
        env.step(actions)

    env.set_attr("fails_in", 0)
    env.reset()
    assert env.step(actions)[3].all()


def test_an_exception_is_the_same_from_the_cache_in_a_new_process():
    script = """
        import batchsim
        from tasks.cells import toy
        step = "if action: raise Stuck(f'{action} {state.cell}')  # !"
        task = toy(step, top="class Stuck(Exception): ...")
        env = batchsim.make(task, 2)
        env.reset()
        try:
            env.step([0, 1])
        except task.step.__globals__["Stuck"] as error:
            print(str(error) == f"lane 1 of Toy: 1 [0 0] {task.marked}")
    """
    assert [run_python(script) for _ in range(2)] == ["True"] * 2


def test_print_is_refused_alike_when_a_library_has_replaced_it(monkeypatch):
    monkeypatch.setattr("builtins.print", lambda *words, **options: None)
    with pytest.raises(TypeError, match="compiled=False"):
        batchsim.make(toy(step="print(state.x + 41)")).reset()


@pytest.mark.parametrize("compiled", [True, False])
def test_observe_may_change_objects_of_its_own(compiled):
    top = "class Tally:\n    def __init__(self):\n        self.n = 0"
    observe = "estate = Tally()\nestate.n = 1\nestate.n += 1\nreturn estate.n, 0"
    env = batchsim.make(toy(top=top, observe=observe), compiled=compiled)
    assert env.reset(seed=0)[0].tolist() == [[2, 0]]
