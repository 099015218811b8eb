"""Every NumPy function that rules can call is held to NumPy, on seeded random calls."""

import importlib
import pkgutil

import numpy as np
import pytest
from compiler import numpy_calls
from compiler.numpy_calls import tables
from compiler.numpy_calls.checking import check, fault_of, numbers_of_calls
from snippets import assert_agree, task_of

import batchsim
from batchsim.compiler import functions
from batchsim.compiler.frontend import calls
from batchsim.compiler.frontend.attributes import built_in
from batchsim.compiler.lib import registry
from batchsim.compiler.lib.numpy import methods, rearranging
from batchsim.compiler.values.arithmetic import is_compiled

each_entry = pytest.mark.parametrize("entry", tables.TABLE, ids=lambda entry: entry.name)
# They give no array. Tests of `with`, of iterators and of strings have them.
NOT_CALLS = {"Polynomial", "binary_repr", "errstate", "nditer", "seterr"}
NUMPY = np.lib.NumpyVersion(np.__version__)


def every_entry():
    for module in pkgutil.iter_modules(numpy_calls.__path__):
        if module.name.endswith("tables"):
            yield from importlib.import_module(f"{numpy_calls.__name__}.{module.name}").TABLE


def test_every_function_that_is_taken_has_an_entry():
    taken = {x for x in vars(np).values() if isinstance(x, np.ufunc) and is_compiled(x)}
    for function in (*registry._IMPLEMENTATIONS, *rearranging.REARRANGING):
        module = getattr(function, "__module__", None) or ""
        is_ufunc = isinstance(function, np.ufunc) and hasattr(np, function.__name__)
        if is_ufunc or (module.startswith("numpy") and "random" not in module):
            taken.add(function)
    missing = taken - {entry.function for entry in every_entry()}
    assert sorted({function.__name__ for function in missing} - NOT_CALLS) == []


def test_every_method_that_is_taken_has_an_entry():
    names = {entry.name.partition(":")[0] for entry in every_entry()}
    taken = {
        f"np.ndarray.{name}"
        for name in dir(np.ndarray)
        if not name.startswith("_") and name != "resize"
        if name in vars(methods.ArrayMethods) | built_in._ARRAY_PROPERTIES
        or (registry.implementation_of(vars(np).get(name)) and callable(getattr(np.ndarray, name)))
    }
    assert sorted((taken | {f"np.add.{name}" for name in calls._UFUNC_METHODS}) - names) == []


@each_entry
def test_an_ordinary_call_compiles_and_agrees(entry):
    check(entry, [0])


@pytest.mark.slow
@pytest.mark.skipif(NUMPY < "2.4.0", reason="it lacks signatures, and takes other bad arguments")
@each_entry
def test_any_call_agrees_or_is_refused(entry):
    check(entry, numbers_of_calls(max(4, len(entry.generators) + 1))[1:])


@pytest.mark.slow
def test_most_calls_are_not_refused():
    refusals, sample = [], tables.TABLE[::4]
    for number, entry in enumerate(sample, 1):
        fault_of(entry, number, refusals)
    assert len(refusals) < len(sample) / 4


def _sums(out, row, square):
    out[0], out[1], out[2] = row.sum(), row[::-3].mean(), row.std()
    out[3], out[4], out[5] = square.sum(), square.sum(1)[-1], square.sum(0)[-1]
    out[6] = square.T.sum(0)[-1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_are_added_as_numpy_adds_them(dtype):
    compiled, rng = functions.compiled(_sums), np.random.default_rng(0)
    for size in (1, 7, 8, 9, 127, 128, 129, 1000, 4099, 1_000_000):
        row, square = (rng.random(shape).astype(dtype) for shape in (size, (3, size)))
        got, wanted = np.zeros((2, 7), dtype)
        compiled(got, row, square)
        _sums(wanted, row, square)
        # Beyond the length of its buffer, NumPy's order depends on its version.
        np.testing.assert_allclose(got, wanted, 4 * np.finfo(dtype).eps * (size > 2000))


@pytest.mark.slow
def test_views_that_depend_on_the_lane_and_arrays_of_no_axes():
    assert_agree(
        [
            "g[:2, : j + 3].ravel()[0] = 9; g[:i, :2].reshape(-1)[:1] = 8; return g",
            "a = np.zeros((2, i + 1, 2)); a.reshape(-1)[1] = 1; a.T.ravel()[0] = 2; return a",
            "np.rot90(g, i).ravel()[1] = 7; return g",
            "a = g[:, [0, j]].reshape(-1); a[0] = 9; return a, g",
            "n = np.where(x > 0, i, j); return [k for k in range(n)], g[:n], (4, 5, 6, 7)[n]",
            "a = b = np.where(x > 0, x, y); a += 1; state.total = a; return b, math.sin(b)",
            "return g[: i or None, (None, 2)[j % 2] :], [x, y, 1.0][:: None if i else -1]",
            "np.mgrid[i:4, -j:2], np.ogrid[i:4, :2], np.mgrid[0:1:3j, :2], np.mgrid[i:5]",
            "np.poly1d([1, 2, 3])(u), np.polynomial.Polynomial([1, 2], domain=(0, 4))(x)",
            "d = deque([x, y, 1.0], 2); return np.array(d), np.mean(d), np.shape(d)",
            "np.stack([x] * (i + 1), out=v), np.clip(k.astype(np.uint8), i - 3, 300 * j)",
        ]
    )


def test_a_write_that_would_show_an_open_order_is_refused():
    task = task_of(["a = g[:, [0, j]]; a.ravel()[1] = 9; return a"])
    with pytest.raises(TypeError, match=r"two names.*line \d+"):
        batchsim.make(task).reset()
