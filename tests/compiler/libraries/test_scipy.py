"""SciPy's functions in rules, held to SciPy."""

import pytest
from snippets import assert_agree, task_of

import batchsim

pytest.importorskip("scipy")

ODES = """
from scipy.integrate import odeint, solve_ivp

def swing(t, y, push):
    return [y[1], push * np.cos(t) - 9 * np.sin(y[0])]

def clamped(t, y):
    y[y < 0] = 0
    return np.array([-1.0, y[0]])

def seen(sol):
    return sol.t[:20], sol.y[:, :20], sol["y"][:, -1], sol.nfev, sol.status, sol.success
"""


def test_solve_ivp_takes_scipys_steps():
    assert_agree(
        [
            "seen(solve_ivp(swing, (1, i), [x, j], args=(y,), rtol=1e-6, atol=[1e-8, 1e-7]))",
            "seen(solve_ivp(lambda t, y: y * y, [0, 2], u[:1], 'RK23', first_step=0.1))[3:]",
        ],
        ODES,
    )


@pytest.mark.slow
def test_solve_ivp_between_its_steps():
    assert_agree(
        [
            """
            times, end = np.linspace(0, i - 1.5, 4), i - 1.5
            sol = solve_ivp(swing, (0, end), u[:2], t_eval=times, dense_output=True, args=[y])
            return seen(sol), sol.sol(0.3), sol.sol([x, 0.1])
            """,
            "a = u[:2].copy(); return seen(solve_ivp(clamped, (0, 1), a, max_step=0.3)), a",
            """
            kept = np.zeros(2)
            def reusing(t, y):
                kept[:] = swing(t, y, x)
                return kept
            return seen(solve_ivp(reusing, (0, 1), v[:2]))
            """,
            "solve_ivp(lambda t, y: -y, (0, 1), u, max_step=x).y[:, -1]  # raises",
        ],
        ODES,
    )


def test_other_solvers_are_refused():
    task = task_of(
        [
            "solve_ivp(swing, (0, 1), u, 'LSODA').y",
            "solve_ivp(swing, (0, 1), u, events=swing).y",
            "odeint(swing, u, [0, 1])",
        ],
        ODES,
    )
    with pytest.raises(TypeError, match=r"(?s)RK45 and RK23, not LSODA.*events.*use solve_ivp"):
        batchsim.make(task).reset()


def test_special_functions_and_distances():
    assert_agree(
        [
            "sp.expit(u), sp.expit(np.float32(x)), sp.expit(i), sp.log_expit(x), sp.logit(u / 2)",
            "sp.erf(x), sp.erfc(y), sp.ndtr(u * 4), sp.gamma(x), sp.gammaln(i), sp.gammaln(y)",
            "sp.ndtri(x / 2), sp.ndtri(i / 2), sp.ndtri(10.0 ** (-90.0 * j - 1))",
            "sp.xlogy(i, x), sp.entr(i - x), sp.entr(j), sp.rel_entr(i, y)",
            "sp.softmax(u), sp.softmax(m, axis=1), sp.log_softmax(k), sp.logsumexp(m, 0)",
            "d.euclidean(u, v), d.euclidean((i, j), (1, 2)), d.cityblock((i, j), k[:2])",
            "d.chebyshev(u, v), d.sqeuclidean(k, g[0, :5]), d.cosine(u, v), d.hamming(k, g[1, 1:])",
            "d.cdist(m, [u, v]), d.cdist(g[:i], g, 'cityblock'), d.squareform(d.pdist(g))",
        ],
        "import scipy.special as sp, scipy.spatial.distance as d",
    )


@pytest.mark.slow
def test_convolutions_and_filters():
    assert_agree(
        [
            "signal.convolve2d(g == 1, np.eye(3, dtype=int), mode='valid')",
            "signal.convolve2d(g, m[:2], 'same', 'wrap'), signal.convolve2d(m, g, 'valid')",
            "signal.correlate2d(g, m[:2, :2], 'same', 'symm'), signal.correlate2d(m, g, 'valid')",
            "signal.convolve2d(m, K, fillvalue=2), signal.correlate(k, u[:2], 'same')",
            "nd.convolve(g, K, mode='constant', cval=1), nd.correlate(g / 2, K, mode='mirror')",
            "nd.laplace(m, mode='nearest'), nd.uniform_filter(g.astype('f4'), (2, 3), mode='wrap')",
            "nd.gaussian_filter(g * x, 1.0), nd.maximum_filter(g, 2), nd.minimum_filter(m, size=3)",
            "nd.binary_dilation(g > 2, K), nd.binary_erosion(g, iterations=i)",
            "nd.label(g > 1), nd.label(g > 2, np.ones((3, 3)))",
        ],
        "from scipy import ndimage as nd, signal\nK = np.array([[1, 0, 2], [0, -1, 3]])",
    )


def test_interpolation():
    top = """
    from scipy.interpolate import CubicSpline, PchipInterpolator, interp1d
    X, Y = [1.5, -1, 0, 0.5, 1], [3, 1, 2, -2, 0]
    LINE, BOUNDED = interp1d(X, Y, fill_value="extrapolate"), interp1d(X, Y)
    KINDS = [
        interp1d(X, Y, kind, bounds_error=False, fill_value=(7, 8))
        for kind in ("linear", "cubic", "zero", "previous", "next", "nearest")
    ]
    LOOP = CubicSpline(range(4), [[0, 1], [1, 1], [2, 0], [0, 1]], bc_type="periodic")
    GENTLE = PchipInterpolator(sorted(X), Y, extrapolate=False)
    """
    assert_agree(
        [
            "LINE(x), LINE(u), LINE.x, [f(x) for f in KINDS], LOOP(x * 3), GENTLE(u)",
            "[f(i / 2) for f in KINDS]",
            "BOUNDED(x)  # raises",
            "interp1d(u, v, bounds_error=False)(x)",
        ],
        top,
    )


@pytest.mark.filterwarnings("ignore:Gimbal lock")
def test_rotations():
    assert_agree(
        [
            "(r := R.from_euler('xyz', u)).as_quat(), r.as_euler('ZXZ'), r.inv().apply(m)",
            "(R.from_rotvec(v * i) * TILT).as_rotvec(True), TILT.apply(u.astype('f4'), True)",
            "(r := R.from_quat([*u, x], scalar_first=True)).as_quat(True), r.magnitude()",
            "R.from_euler('ZYX', [30 * i, 90 * j, 20], degrees=True).as_euler('ZYX', True)",
            "R.from_quat(k[:4] - 1).as_euler('xyz'), R.from_euler('y', x).as_matrix()  # raises",
            "R.from_matrix(m).as_quat(), R.identity().as_quat()  # raises",
        ],
        "from scipy.spatial.transform import Rotation as R; TILT = R.from_euler('x', 0.3)",
        inputs=30,
    )


@pytest.mark.filterwarnings("ignore:Precision loss")
def test_matrices_and_samples():
    assert_agree(
        [
            "linalg.expm(m * i), linalg.expm(g[:2, :2]), linalg.expm(-1j * m)",
            "linalg.solve(m, u), linalg.inv(m), linalg.det(m)",
            "stats.entropy(k, base=2), stats.entropy(abs(u), abs(v)), stats.entropy(g, axis=1)",
            "stats.zscore(g[:2]), stats.skew(k), stats.kurtosis([x, y, 1]), stats.zscore(u, 0, 1)",
        ],
        "from scipy import linalg, stats",
    )
