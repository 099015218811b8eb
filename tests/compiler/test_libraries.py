"""Linear algebra, NumPy's specialised functions, complex numbers, and what may go to Numba."""

import re

import numpy as np
import pytest
from compiler.numpy_calls import library_tables as tables
from compiler.numpy_calls.checking import check, numbers_of_calls
from compiler.test_refusals import refusal
from snippets import assert_agree
from tasks.cells import toy

import batchsim
from batchsim.compiler.backend import foreign
from batchsim.compiler.lib import delegation

OURS = [entry for entry in tables.TABLE if entry not in tables.BY_NUMBA]


def each(entries):
    return pytest.mark.parametrize("entry", entries, ids=lambda entry: entry.name)


@each(OURS)
def test_an_ordinary_call_compiles_without_numba_and_agrees(entry, monkeypatch):
    monkeypatch.delattr(foreign, "compiled_call")
    check(entry, [0])


@pytest.mark.slow
@each(OURS)
def test_any_call_agrees_or_is_refused(entry):
    check(entry, numbers_of_calls(max(3, len(entry.generators) + 1))[1:])


@pytest.mark.slow
@each(tables.BY_NUMBA)
def test_what_numba_compiles_agrees(entry):
    check(entry, numbers_of_calls(3))


def test_all_that_may_go_to_numba_is_held_to_numpy():
    assert set(delegation.LISTED) <= {entry.function for entry in tables.BY_NUMBA}


@pytest.mark.parametrize(
    "call",
    [
        "np.polyfit(state.pos, state.pos, 1, full=True)",
        "np.trim_zeros(state.grid)",
        "np.cov(state.grid, fweights=[1, 2])",
        "np.linalg.svd(state.grid, hermitian=True)",
        "state.pos.byteswap()",
        "np.hanning(state.x)",
    ],
)
def test_nothing_else_goes_to_numba(call, monkeypatch):
    monkeypatch.delattr(foreign, "compiled_call")
    assert "compiled=False" in refusal(toy(f"{call}  # !"))


def test_a_covariance_whose_items_are_known_is_factored_while_compiling(monkeypatch):
    monkeypatch.delattr(foreign, "compiled_call")
    task = toy(outcome="rng.multivariate_normal(np.zeros(6), np.eye(6) * 4)[5], False")
    env = batchsim.make(task, 2000)
    env.reset(seed=0)
    assert env.step([0] * 2000)[1].std() == pytest.approx(2, abs=0.15)


@pytest.mark.slow
def test_what_numba_raises_keeps_its_class_text_and_line():
    task = toy("state.x = np.linalg.eigh(np.full((2, 2), np.sqrt(-1.0 * action)))[0][0]  # !")
    env = batchsim.make(task, 2)
    env.reset(seed=0)
    with pytest.raises(
        np.linalg.LinAlgError, match=f"lane 1 of Toy: .*NaNs.*{re.escape(task.marked)}"
    ):
        env.step([0, 1])


@pytest.mark.slow
def test_eigenvalues_that_are_not_real_are_numpys_or_raise():
    turn = "np.array([[0, 1], [-action - 1, 0]])"
    env = batchsim.make(toy(outcome=f"np.linalg.eigvals({turn})[0].imag, False"), 2)
    env.reset(seed=0)
    if np.linalg.eigvals(np.eye(1)).dtype == complex:  # From NumPy 2.5.
        assert env.step([0, 1])[1] == pytest.approx([1, 2**0.5])
    else:
        with pytest.raises(ValueError, match="domain change"):
            env.step([0, 1])


def test_a_write_to_an_einsum_reaches_its_operand():
    env = batchsim.make(toy("np.einsum('ii->i', state.grid)[:] = action + 1"), 2)
    env.reset(seed=0)
    env.step([0, 1])
    assert np.array_equal(env.get_attr("grid"), [np.eye(2), 2 * np.eye(2)])


def test_calling_one_of_numbas_types_converts_a_number():
    assert_agree(["numba.int32(x * 9), numba.float32(y), numba.boolean(i), numba.uint8(j)"])
