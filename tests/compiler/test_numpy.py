"""NumPy in rules gives NumPy's values, shapes and dtypes."""

# ruff: noqa: E501

import pytest
from snippets import assert_agree

GROUPS = {
    "scalars": r"""
        np.float32(x) * 2.5, np.int8(i) + 1, np.uint8(i) - np.uint8(j), np.int32(i) * np.float32(y)
        x // y, x % y, -i // 3, -i % 3, divmod(i - 7, j + 1), i ** j, x ** 3, abs(x) ** y, 1 << i
        2.0 ** -i, (i + 1) ** -2, round(x), round(x, 2), int(y), math.floor(x), math.ceil(y)
        math.sqrt(x), math.log(y), math.asin(x / 2)
        math.hypot(x, y), math.atan2(x, y), math.erf(x), math.gamma(abs(x)), math.copysign(i, x)
        math.gcd(i * 6, 9), math.comb(i + 3, j), math.factorial(i), math.isqrt(i * 7), pow(3, i, 5)
        np.sign(x), np.fmod(i - 2, 2), np.heaviside(x, 0.5), np.deg2rad(x), np.logaddexp(x, y)
        np.uint64(i) > -1, np.int64(-i) < np.uint64(j), np.uint8(i) < 300, (x > 0) + (y > 0)
        np.int8(i * 100)
        np.uint8(j) + (i - 2)
        (i * 37).bit_length(), (i * 37).bit_count(), (x * 0).is_integer(), u[0].item(), ~i, -(x > 0)
        np.modf(u), u.imag, u.nbytes, np.logaddexp.reduce(m, 1), np.gcd.reduce(k * 2)
        np.subtract.reduce(u), np.logaddexp.reduce(u[:i])
    """,
    "construction": r"""
        np.array([x, i]), np.array([[i, j], [1, True]]), np.array([u, v], np.float32), np.array(i)
        np.zeros((i, 2)), np.ones(j, bool), np.full((2, 2), x), np.full_like(k, y), np.eye(i + 1)
        np.arange(i, 9, j + 1), np.arange(x, 3, 0.7), np.linspace(x, y, 5), np.linspace(u, v, 3)
        np.r_[x, u, 1], np.r_[0, u.astype(np.float32)], np.c_[u, v], np.r_[0:i, k]
        np.meshgrid(u, k), np.diag(u, 1), np.diag(m), np.fromiter((n * x for n in k), float)
        np.array([(a, a * 2) for a in k if a >= k[0]]), np.array([m[0] * a for a in range(i + 1)])
        np.arange(x, 4, 0.6, dtype=int), np.arange(x, 3, 0.7, np.float32), np.arange(9, i, -2, np.uint8)
        np.concatenate([u for _ in range(i + 1)], dtype=np.float32), np.concatenate([m] * (i + 1), None)
        np.array([u, v[:i]])
        np.zeros(i - 2)
    """,
    "indexing": r"""
        g[i], g[:, j], g[-i, -j], g[i:, :j], g[::-1, 1::2], g[..., None, 0], g[i : i + 3, j - 1 :]
        g[k], g[k, k], g[k[:, None], k], g[[0, 2], 1:], g[:, [i, j]], g[tuple(k[:2])], u[::-j or 1]
        g[g > 1], g[k > 0], g[:, g[0] > 1], m[m > 0].sum(), g.flat[i * 7], g[np.ix_(k, [0, j])]
        g.reshape(5, 2, 3)[k, :, 1], g.reshape(5, 2, 3)[:, [0, 1], [2, 0]], g[[]], u[np.array(0)]
        np.argwhere(g == 2), np.nonzero(m > 0), np.where(k), np.flatnonzero(g)
        np.take(g, k), np.take(g, k * 3, 1, mode="wrap"), np.choose(k % 2, [k, -k]), g.item(i, j)
        np.take(u, k * 2, mode="clip")
        np.take(u, k, mode="nearest")  # raises
        u[i]
        u[k]
        g[g[0, : j + 3] > 0]
    """,
    "elementwise": r"""
        m + u, m * u[:, None], g / 2, g // (i + 1), k % 3, -u, abs(m), u**2, k**i, 2.0**u, ~(k > 1)
        np.where(m > 0, m, 0), np.where(k, 1, 0.5), np.where(x > 0, u, v), (k > 0) & (k < 3)
        np.clip(m, -1, u), np.clip(k, 1, None), np.clip(x, -1, 1), np.round(m, 1), np.floor(u)
        np.exp(u), np.log(abs(u)), np.tanh(u), np.arctan2(u, v), np.sinh(u), np.log10(abs(v))
        np.maximum(u, v), np.minimum(k, 2), np.isclose(u, v, atol=1), np.array_equal(k, k[::-1])
        np.nan_to_num(np.log(u)), np.select([u > 1, u > 0], [v, -v], 9), np.add.outer(k, u)
        k.astype(np.uint8) * 100, u.astype(np.float32) + k[:3].astype(np.int8), (u * 9).astype(int)
        u + [1, 2, i], (1, 2, 3) * u, np.logical_xor(k, k[::-1]), np.isin(g, [0, j]), i in k
        k ** k[::-1], np.take(u, range(i, i + 4), mode="wrap")
        u[:i] + v[:j]
    """,
    "reductions": r"""
        g.sum(), g.sum(0), m.sum(axis=1, keepdims=True), m.prod(), (g > 1).sum(1), state.reals.sum()
        np.nanmean(u.astype(np.float32)), np.nanmean(g, 0), np.nanmean(np.log(abs(m) + 1), 1)
        g.min(1), m.max(), m.argmax(), g.argmin(0), np.ptp(u), (g > 0).all(1), np.any(m > 1, 0)
        m.mean(0), g.mean(), m.std(), m.var(1, ddof=1), np.average(m, 1, abs(u)), np.median(g, 1)
        np.cumsum(g, 1), k.cumprod(), np.diff(g, axis=0), np.diff(u, prepend=0), np.trace(m)
        np.count_nonzero(g, 0), np.maximum.accumulate(k), np.add.reduce(m), np.nanmax(np.log(m))
        np.percentile(state.reals, [10, 75]), np.apply_along_axis(lambda r: r.max() - r[0], 0, g)
        np.sum(m, where=m > 0), np.gradient(m), np.trapezoid(k > 1), np.gcd(k, 6), np.lcm(i, k)
        np.average(k.astype(np.uint8) * 70, weights=k.astype(np.uint8) + 9)
        g[g > i].max()
        g[g > i].max(initial=-1), u[:i].sum()
    """,
    "shapes": r"""
        g.T, g.T.ravel(), g.T.reshape(2, 3, 5), g.flatten()[::7], np.swapaxes(m, 0, 1), m[None]
        np.concatenate([u, k]), np.stack([u, v], -1), np.vstack([m, u]), np.hstack([u, x])
        np.column_stack([u, m]), np.append(k[1:], i), np.block([[m, m], [m, np.eye(3)]])
        np.split(k, [1, 3]), np.array_split(g, 4, 1), np.squeeze(g[:1]), np.expand_dims(u, 1)
        np.roll(g, i, 1), np.roll(g, (1, -j), (0, 1)), np.roll(m, 4), np.rot90(g, i), np.fliplr(m)
        np.tile(u, (2, 2)), np.repeat(u, 2), np.repeat(k, k), np.triu(m), np.kron(m[:2], u)
        np.pad(m, 1), np.pad(k, (i, 1), constant_values=9), np.pad(m, 2, "wrap"), np.delete(k, i)
        np.insert(k, j, 7), np.unravel_index(i * 7, g.shape), np.ravel_multi_index((i, j), (4, 4))
        np.concatenate([u * a for a in range(i + 1)]), np.broadcast_to(u, (2, 3))
        g.reshape(i + 1, -1)
    """,
    "sorting": r"""
        np.sort(m), np.sort(g, 0), np.argsort(u), np.argsort(-state.reals), np.sort(m[m > 0])
        np.argsort(g, None, kind="stable"), np.lexsort((k, k % 2)), np.sort(np.log(u))
        np.partition(u, 1)[1], np.sort(np.argpartition(state.reals, 3)[:3]), max(range(3), key=u.__getitem__)
        np.unique(g[0]), np.unique(k, True, True, True), np.unique(g[:, :2] % 2, axis=0)
        np.searchsorted(np.sort(state.reals), u), np.digitize(u, [-1, 0, 1]), np.bincount(k)
        np.interp(u, [-1, 0, 1.5], v), np.setdiff1d(np.arange(5), k), np.convolve(k, u, "same")
    """,
    "algebra": r"""
        u @ v, m @ u, u @ m, m @ m.T, g @ g.T, np.dot(m, 2), np.outer(u, v), np.cross(u, v)
        np.cross(m, u), np.einsum("ij,j->i", m, u), np.einsum("...i,...i", m, m), np.polyval(u, v)
        np.linalg.norm(u), np.linalg.norm(m, axis=0), np.linalg.norm(k, 1), np.linalg.norm(m)
        np.linalg.solve(m, u), np.linalg.inv(m), np.linalg.det(m), np.linalg.matrix_power(m, i)
        np.linalg.matrix_power(np.stack([m, m.T]), i)
        np.linalg.cholesky(m @ m.T), np.linalg.eigvalsh(m + m.T), np.stack([m, -m]) @ m
        np.linalg.pinv(g), np.linalg.pinv(np.outer(k, u), 1e-9), np.linalg.matrix_rank(g % 2)
        np.linalg.norm(m, 2), np.linalg.cond(m), np.linalg.lstsq(np.c_[u, v], m[0])
        np.linalg.inv(np.diag([i, 1.0]))
        m[:, : i + 1] @ u
    """,
}
CHANGES = [
    "g[g > 1] -= 1; g[0] = k[0]; g[:, j] *= 2; g[k, k] += 1; return g",
    "g[g > i] = 9; m[m < 0] *= m[m < 0]; m[u > 0] = v; np.add.at(k, k % 2, 1); return g, m, k",
    "k[1:] += k[:-1]; u[:] = u[::-1]; m += m.T; g[k] = g[::-1]; return k, u, m, g",
    "row = g[i]; row += 1; flat = g.ravel(); flat[j] = 7; g.T.flat[1] = 8; return g",
    "u[0], u[1] = u[1], u[0]; m[[0, 1]] = m[[1, 0]]; m[0], m[2] = m[2], m[0]; return u, m",
    "np.fill_diagonal(m, x); np.clip(u, 0, 1, out=u); k.sort(); v.fill(y); return m, u, k, v",
    "a = np.zeros((10, 10, 3), np.uint8); a[..., 1] = (np.arange(100) > i).reshape(10, 10)\n"
    "return a.sum(1), a[-1]",
    "a = np.zeros(3, int); a[i % 3] = x * 3; a[:2] += (1, j); return a",
    "chosen = u if x > 0 else v; chosen[0] = 5; return u, v",
    "chosen = u if x > 0 else v; u[0] = 5; return chosen",
    "a = u.copy(); b = a\nfor _ in range(i):\n    a[0] += 1; a = a + v\nreturn a, b",
    "a = b = u * 1\nfor _ in range(i):\n    a, b = b + 1, a; a[0] = 0\nreturn a, b",
    "a = k[:1]\nwhile a.sum() < 5 + i:\n    a = np.append(a, len(a))\nreturn a",
    "a = np.ones(60)\nfor _ in range(i):\n    a, before = a * x + a[::-1], a\nreturn a[:3]",
    "rows = [u * n for n in range(i + 1)]; rows[0][0] = 3; return np.sum(rows, axis=0)",
    "before = state.pos; state.pos = before + u[:2]; state.pos[0] += 1; return before, state.pos",
    "a = u[:2] * 1; state.pos = a; a[0] = 4; state.old = state.pos; state.pos += 1\n"
    "return state.pos, state.old, a",
    "state.pos, state.old = u[:2], v[:2]\nif x > 0:\n"
    "    state.pos, state.old = state.old, state.pos\nstate.pos[0] = 0\nreturn state.pos, state.old, u",
    "np.putmask(k, k > 1, -k); return k, g.flatten('F'), g.reshape(3, 10, order='F')",
    "a, b, c = m.T * 2, np.array(m.T), m.T.copy()\nfor each in (a, b, c): each.ravel()[1] = 99\n"
    "return a, b, c, np.matmul(m, u, out=u), np.linalg.svd(g, compute_uv=False)",
    "with np.errstate(all='ignore'):\n    return np.log(u)",
    "k += np.ones(4 + i % 2, int); return k",
]


@pytest.mark.parametrize(
    "group",
    [pytest.param(name, marks=() if name == "indexing" else pytest.mark.slow) for name in GROUPS],
)
def test_expressions(group):
    assert_agree([line.strip() for line in GROUPS[group].strip().splitlines()])


@pytest.mark.slow
def test_changes_in_place_and_names_for_one_array():
    assert_agree(CHANGES)
