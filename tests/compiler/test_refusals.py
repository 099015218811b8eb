"""What cannot be compiled is refused with its line, and never runs as Python unasked."""

import re

import numpy as np
import pytest
from tasks.cells import toy

import batchsim

TOP = """
    import numba, numba.typed, numba.extending
    RECORD, TABLE, SEEN = np.dtype([('a', float)]), np.zeros(2), []

    @numba.extending.intrinsic
    def same(context, x):
        return x(x), lambda context, builder, signature, args: args[0]
"""
OFFER = "With compiled=False it runs as plain Python"


def refusal(task):
    env = batchsim.make(task, 2)
    with pytest.raises(
        TypeError, match=f"(?s)Toy does not compile.*{re.escape(task.marked)}"
    ) as got:
        env.reset(seed=0)
    assert env.compiled
    return str(got.value)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "step",
    [
        "for v in {frozenset([action]), frozenset()}: state.x = len(v)  # !",
        "state.x = len({frozenset([action]), frozenset()}.pop())  # !",
        "state.x = f'{action / 2}' == '0.5'  # !",
        "state.x = np.sqrt(np.int8(action))  # !",
        "state.x = abs(np.roots(np.array([1j, action, 2]))).max()  # !",
        "state.x = np.var(state.pos * 1j + action)  # !",
        "state.x = (state.grid + np.eye(2)[0]).sum(axis=action)[0]  # !",
        "z = np.zeros(1, RECORD)  # !\nz['a'] = action; state.x = z['a'][0]",
        "a = numba.typed.List()  # !\na.append(action); state.x = a[0]",
        "d = numba.typed.Dict.empty(numba.int64, numba.int64)  # !\nd[1] = action; state.x = d[1]",
    ],
)
def test_the_refusal_offers_plain_python_which_runs_it(step):
    task = toy(step, top=TOP)
    assert OFFER in refusal(task)
    plain = batchsim.make(task, 2, compiled=False)
    plain.reset(seed=0)
    assert np.isfinite(plain.step([0, 1])[0]).all()


@pytest.mark.parametrize(
    "step",
    [
        "TABLE[0] += action  # !",
        "SEEN.append(action)  # !",
        "state.x = random.random()  # !",
        "state.x = state.missing  # !",
        "state.x = len(str(action / 2))  # !\nTABLE[0] = 1",
    ],
)
def test_plain_python_is_not_offered_for_a_mistake_or_for_what_lanes_would_share(step):
    assert OFFER not in refusal(toy(step, top=TOP))


def test_an_intrinsic_of_numbas_is_refused():
    message = refusal(toy("state.x = same(state.x)  # !", top=TOP))
    assert "@intrinsic of Numba's" in message
    assert OFFER not in message


@pytest.mark.parametrize(
    ("call", "name"),
    [
        ("np.zeros(2, numba.float64)", "float64"),
        ("np.array([action], dtype=numba.int32)", "int32"),
        ("state.pos.astype(numba.boolean)", "bool"),
        ("state.pos.sum(dtype=numba.float32)", "float32"),
        ("rng.integers(3, dtype=numba.int8)", "int8"),
    ],
)
def test_a_type_of_numbas_as_a_dtype_is_refused_with_numpys(call, name):
    assert re.search(f"Numba's .* use np.{name} ", refusal(toy(f"{call}  # !", top=TOP)))


@pytest.mark.parametrize(
    ("decorator", "body", "expected"),
    [
        ("njit", "np.uint8(n + 200) + np.uint8(100)", 45),  # Numba would widen it to 301.
        ("njit", "np.float32(0.1) * (n + 2.0)", np.float32(0.1) * np.float32(3)),
        ("njit('float32(int64)')", "n / 3", 1 / 3),
    ],
)
def test_a_jitted_helper_is_compiled_as_its_python(decorator, body, expected):
    top = f"import numba\n@numba.{decorator}\ndef helper(n): return {body}"
    env = batchsim.make(toy(top=top, outcome="helper(action), False"))
    env.reset(seed=0)
    assert env.step([1])[1][0] == expected


def test_an_overload_of_numbas_gives_way_to_the_functions_own_body():
    top = """
        from numba.extending import overload
        def helper(n): return n + 1
        overload(helper)(lambda n: lambda n: n + 100)
    """
    env = batchsim.make(toy(top=top, outcome="helper(action), False"))
    env.reset(seed=0)
    assert env.step([1])[1][0] == 2
