"""Masks, sorts and arrays of varying length: their quick paths agree with NumPy, and are taken."""

import numpy as np
import pytest
from snippets import assert_agree
from tasks.cells import toy

import batchsim
from batchsim.compiler import functions
from batchsim.compiler.ir import passes
from batchsim.compiler.ir.flow import Loop
from batchsim.compiler.ir.ops import Op

_SPECIAL = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0]
_ROWS = "a, b, n = state.reals[:32], state.reals[32:], 6 * i + j; "


def step_of(task):
    """The finished IR of the function that steps a lane."""
    stepper = batchsim.make(task)._stepper
    entry = stepper.runner.program(stepper.actions.dtype).translation.entry
    return next(each for each in passes.finished(entry) if each.name == "advance")


def items_of(rng, dtype, size):
    """With many ties, and the dtype's extremes."""
    if dtype is bool:
        return rng.random(size) < 0.5
    if np.dtype(dtype).kind == "f":
        odd, plain = np.array(_SPECIAL, dtype), rng.normal(size=size).round(1).astype(dtype)
    else:
        limits = np.iinfo(dtype)
        odd = np.array([limits.min, limits.max, limits.max - 1], dtype)
        plain = rng.integers(-40, 40, size).astype(dtype)
    return np.where(rng.random(size) < 0.3, rng.choice(odd, size), plain)


def _orders(out, items):
    out[0] = np.argsort(items, kind="stable")
    out[1] = np.argsort(np.argsort(items[::-1], kind="stable"))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.uint64, np.int8, bool])
def test_a_sort_of_any_length_is_numpys_stable_one(dtype):
    compiled, rng = functions.compiled(_orders), np.random.default_rng(0)
    for size in (*range(35), 127, 128, 129, 256, 257, 1000):
        items, (got, wanted) = items_of(rng, dtype, size), np.zeros((2, 2, size), int)
        compiled(got, items)
        _orders(wanted, items)
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_a_sort_of_a_constant_length_is_too(dtype):
    def orders(out, items):
        for size in (5, 9, 16, 17):
            _orders(out[size, :, :size], items.reshape(17)[:size])

    compiled, rng = functions.compiled(orders), np.random.default_rng(0)
    for _ in range(50):
        items, (got, wanted) = items_of(rng, dtype, 17), np.zeros((2, 18, 2, 17), int)
        compiled(got, items)
        orders(wanted, items)
        np.testing.assert_array_equal(got, wanted)


def test_a_sort_that_llvm_22_would_get_wrong_with_avx512():
    assert_agree(["np.sort(state.reals[:10].astype(np.float32))"])


def _extremes(out, items):
    out[0], out[1], out[2], out[3] = items.min(), items.max(), items.argmin(), items.argmax()
    out[4], out[5] = items.min(initial=-0.5), items.max(initial=items[0])


def test_extremes_treat_nan_and_ties_as_numpy_does():
    compiled, rng = functions.compiled(_extremes), np.random.default_rng(0)
    for size in [*range(1, 12)] * 20:
        items, (got, wanted) = items_of(rng, np.float64, size), np.zeros((2, 6))
        compiled(got, items)
        _extremes(wanted, items)
        np.testing.assert_array_equal(got, wanted)


def _selected(out, items, mask):
    chosen = items[mask]
    out[: len(chosen)], out[-1] = chosen, len(chosen)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.uint8])
def test_a_mask_of_any_length_selects_what_numpy_does(dtype):
    compiled, rng = functions.compiled(_selected), np.random.default_rng(0)
    for size in range(70):
        items, (got, wanted) = items_of(rng, dtype, size), np.zeros((2, size + 1), dtype)
        mask = rng.random(size) < rng.choice([0, 0.3, 0.9, 1])
        compiled(got, items, mask)
        _selected(wanted, items, mask)
        np.testing.assert_array_equal(got, wanted)


def test_masks_bins_and_orders_agree():
    assert_agree(
        [
            "g[g > i], g.T[g.T > j], g[k > i, :2], g[:, :3][k > j], g[::-1, 1::2][g[:, :3] > 1]",
            "f = u > 0; a = v[f]; f[0] = ~f[0]; b = v[f]; f[i % 3] = True; return a, b, v[f]",
            "f = k > 1; return k[f], k[:3][f[:3]], k[:3][f[2:]], np.flatnonzero(f)",
            "u[i % 3] = np.nan; return u.min(), u.argmax(), u.max(initial=x), v.min(initial=u[0])",
            "c = u * 1j; np.add.at(c, k % 3, 2j); return c",
            "k[:i][u > 0]  # raises",
            "t = g[:3, :3, None] + g[0, :4] * g[1:4, :3, None]; return np.argwhere(t > 7)",
            "t = (g[..., None] - k[:3]).T; return np.nonzero(t), np.flatnonzero(t > i)[::9]",
            "p = state.reals.reshape(20, 2); return p[p[:, 0] > 0], p[: 6 * i][p[: 6 * i, 1] > 0]",
            "o = np.argsort(state.reals); o[i] = o[5]; return np.argsort(o, kind='stable')",
            "np.argsort(state.reals.reshape(10, 4), 0), np.sort(state.reals.reshape(2, 20))",
            "np.bincount(g[g > i] - j, state.reals[:30].reshape(5, 6)[g > i], 3) * 1.0",
            "np.add.at(u, g[g < 3], 0.5); np.maximum.at(g, (k, k), g[0, :5]); return u, g",
            "np.add.at(u, k - 2 * j, state.reals[:5]); np.negative.at(g, k); return u, g",
        ]
    )


def _formulas(out, items):
    out[0], out[1] = np.exp(-items) + 1, np.sin(items) * np.log(items)
    out[2] = items
    np.cos(out[2], out=out[2])


def test_an_unusual_argument_among_many_still_goes_to_the_c_library():
    compiled, rng = functions.compiled(_formulas), np.random.default_rng(0)
    for odd in (1.0, 1e300, 720.0, 1e-320, 0.0, np.inf, np.nan):
        items, (got, wanted) = rng.random(21) + 0.1, np.zeros((2, 3, 21))
        items[rng.integers(21)] = odd
        compiled(got, items)
        with np.errstate(all="ignore"):
            _formulas(wanted, items)
        np.testing.assert_allclose(got, wanted, 1e-12)


def test_joined_loops_read_what_the_separate_ones_did():
    snippets = [
        "return np.where(a[:n] > 0, a[:n] * 2 + 1, a[1 : n + 1] / 3)",
        "t = a * 2; a[j] = 9; return t + 1",
        "t = a[:n] * 2; a[1 : n + 1] = t + 1; return a",
        "a[:n] += a[:n] * 2; a[::-1] = a * 3 + 1; return a",
        "t = a[:n] + 1; return t[1:] - t[:-1], (a[:n] * 2)[::-2] + 1",
        "return (a[:i] * 2 + b[:j]) * (a[:j] - 1)  # raises",
        "return (a[:1 if i else n] * 2 + a[:n]) * (a[: n if j else 1] - 1)",
        "if x > 0: b += a[:8] * (a > y).sum()\nreturn np.sin(a) + a[: 32 if j else 1]",
        "t = a * 2 if i else None; a += j; return 0 if t is None else t + 1",
        "t = a[:n] * 2\nfor _ in range(j):\n    a[:n] = t + a[:n]\nreturn a",
        "t = a[:n] + 0\nfor _ in range(j):\n    s, t = t, t[::-1] * 2; t[:1] = s[:1]\nreturn t",
        "t = np.empty(32)\nfor m in range(j + 2):\n    t[: 32 - 4 * m] = m; a += t\nreturn a",
        "return [a[n:][1:], a[:n][2:-1], a[:i][:-3], a[:i][2:], (a[:n] > 0).sum()]",
    ]
    assert_agree([_ROWS.replace("; ", "\n") + snippet for snippet in snippets], inputs=12)


def test_a_formula_on_a_varying_length_is_one_loop_on_the_stack():
    step = """
        row = (np.arange(40.0) * state.x)[: action * 7]
        state.x = (np.maximum(row[1:] - row[:-1], 0) / (1 + row[1:] ** 2) * 3 + 1).sum()
    """
    function = step_of(toy(step))
    assert sum(isinstance(part, Loop) for part in function.order()) <= 3
    assert Op.ALLOCATE not in {node.op for node in function.nodes()}


def test_indices_that_were_found_are_not_checked():
    def checks(step):
        rows = "row = np.arange(40.0) * state.x; "
        return sum(node.op is Op.CHECK for node in step_of(toy(rows + step)).nodes())

    assert checks("state.x = row[np.flatnonzero(row > 3)].sum()") == checks("state.x = row.sum()")


@pytest.mark.parametrize(
    ("use", "is_fetched"),
    [
        ("state.log[state.count] = 1", True),
        ("state.log[3] = 1", False),
        ("state.log[state.count] += 1", False),
    ],
)
def test_a_row_is_fetched_ahead_if_only_some_item_of_it_is_written(use, is_fetched):
    class State(toy().State):
        log = np.zeros(40)

    task = type("Logging", (toy(use),), {"State": State})
    assert bool(step_of(task).ahead) == is_fetched


def _random_rule(rng):
    """Formulas on views of varying length, among writes to what they read."""
    names = ["a[:n]", "a[1 : n + 1]", "b[:n]", "a[:n][::-1]", "b[: n if j else 1]", "b[2 : n + 2]"]

    def formula(depth):
        if not depth or rng.random() < 0.2:
            return rng.choice(names)
        forms = ["({} + {})", "({} * 0.5 - {})", "np.where({} > 0, {}, x)", "np.sin({} + {})"]
        forms += [
            "np.maximum({}, {})",
            "({} - {}[::-1])",
            "({} + ({} > y).sum())",
            "({}, {})[i > 1]",
        ]
        return rng.choice(forms).format(formula(depth - 1), formula(depth - 1))

    lines = [f"a, b, n = state.reals, state.reals[::-1] * 2, {rng.choice(['8 * i + j', '30'])}"]
    for number in range(5):
        target, opening = rng.choice(names), rng.choice(["", "", "if x > 0: ", "for _ in k[:j]: "])
        if rng.random() < 0.5:
            lines.append(f"t{number} = {formula(2)}")
            names.append(f"t{number}")
        elif rng.random() < 0.2:
            lines.append(f"{opening}f = {target} > 0; {target}[f] -= {formula(1)}[f]")
        else:
            target += "" if target.startswith("t") and opening and rng.random() < 0.5 else "[:]"
            lines.append(f"{opening}{target} {rng.choice(['=', '+='])} {formula(2)}")
    return "\n".join([*lines, f"return a, b, {formula(2)}  # raises"])


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 4))]
)
def test_random_formulas_agree(seed):
    rng = np.random.default_rng(seed)
    assert_agree([_random_rule(rng) for _ in range(4)], inputs=16)


def test_a_masked_update_takes_a_number_of_either_type():
    step = "x = np.uint8([9, 2, 7, state.count]); x[x > 3] -= x[2] if action else 1; state.x = x[0]"
    (env := batchsim.make(toy(step), 2)).reset(seed=0)
    assert env.step([0, 1])[0][:, 0].tolist() == [8, 2]
