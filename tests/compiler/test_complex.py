"""Complex numbers and arrays in rules give NumPy's results."""

# ruff: noqa: E501

import pytest
from snippets import assert_agree

TOP = """
    GATE = np.array([[1, 1j, 0], [1j, 1, 0], [0, 0, -1]]) / 2**0.5
"""
GROUPS = {
    "numbers": [
        "abs(complex(x, y) * 1j + 2), cmath.phase(np.exp(1j * x) / complex(y, 1)), 1 / (x + 1j)",
        "cmath.sqrt(x), cmath.sin(x + 1j), cmath.cos(1j * y), cmath.log(x + 0j), cmath.polar(x * 1j)",
        "complex(x, y) ** (i - 1), complex(x, y) ** complex(y, x), 2 ** (x * 1j), (i * 1j) ** 0.5",
        "i * 1j == 0, i * 1j != 2j, bool(i * 1j), np.complex128(x).conjugate(), -complex(x)",
        "z = 0j\nfor n in range(i * 5): z = z * z / 9 + complex(x, y) / 9\nreturn z",
    ],
    "errors": [
        "complex(x, y) / i, x / complex(i, 0)",
        "1j / np.float64(j)",
        "np.complex128(x) / i, np.float64(x) / (j * 1j)",
        "(i * 1j) ** -1, (j * 1j) ** 1j",
        "complex(1e200, x) ** (i + 0.5)",
        "cmath.log(i), cmath.sqrt(-j), cmath.rect(x, y)",
        "cmath.exp(complex(i * 300, y)), cmath.cos(complex(x, j * 300))",
        "abs(complex(i * 5e307, 1.5e308))",
        "cmath.phase(-1 - i * 0j), cmath.phase(complex(-1, -0.0) + i), cmath.phase(complex(-1, -0.0) * (i + 1))",
    ],
    "single precision": [
        "u.astype(np.float32) * 1j, np.float32(x) + 1j, np.complex64(x) * k.astype(np.int8), np.complex64(y) * k",
        "abs(np.complex64(x)), np.complex64(x).item(), (u + 1j).astype('c8'), GATE.astype(np.complex64) @ u",
        "z = np.zeros(3, np.complex64); z += u * 1j; z[0] = x; return z, z.dtype == np.complex64",
        "z = 0j\nfor n in range(i * 5): z = z / 2 + np.exp(1j * x)\nreturn z",
    ],
    "arithmetic": [
        "u + 1j * v, u / (v - 1j), (x + 1j) - u, u * (1j * m), (u + 1j) ** 2, (u + 1j) ** v",
        "np.exp(1j * u), np.sqrt(u + 0j), np.log(u - 1j), np.abs(u + 1j), np.angle(u * 1j), np.angle(u)",
        "GATE @ u, u @ GATE, GATE @ (1j * m), GATE[i % 3], GATE[i % 3, j % 3], GATE.conj().T * x",
        "np.vdot(u * 1j, v + 1j), np.dot(u, v + 1j), np.outer(u + 1j, v), np.kron(GATE, u)",
        "np.linalg.norm(u + 1j * v), np.linalg.solve(m + 1j, u * 1j), np.linalg.inv(GATE * x)",
        "return np.where(k * 1j, 1, 2), (u + 1j) / 0, np.exp(u * 0j + 800), (k * 0j) ** 1j",
        "return np.exp(1j * u.astype(np.float32))",
        "np.fft.fft(u), np.fft.ifft(m + 1j), np.fft.rfft(k), k * 1j == 1j, k * 1j != 0",
    ],
    "shapes": [
        "np.array([x, 1j]), np.array([[u[0], y * 1j], [1, 2]]), np.array(u, complex), k.astype(complex)",
        "np.eye(2, dtype=complex), np.zeros_like(GATE), np.where(u > 0, 1j, v), np.diag(u * 1j)",
        "(m * 1j + 1).sum(axis=0), np.mean(u + 1j), np.trace(GATE * x), np.roll(u * 1j, i)",
        "np.concatenate((u, [1j])), np.stack([u, v * 1j], 1), (m + 1j).T.reshape(-1)[k], len(u * 1j)",
        "[abs(z) for z in u + 1j], sum(u * 1j), (u + 1j)[u > 0], np.imag(u * 1j), np.real(u + 1j)",
    ],
    "changes": [
        "z = np.zeros(4, complex); w = z[1:]; z[i] = x * 1j; w += u; w *= 1j; return z",
        "z = np.array([1, 1j, 2]); z[:] = z[::-1] * 1j; z /= np.linalg.norm(z * x); return z",
        "z = u + 1j * v; w = z.copy(); z[u > 0] = 0; z[:2] = z.imag[:2] * 1j; z.real[0] = 5\n"
        "return z, w",
        "z = u + 1j; w = z[:]; z.real = v; z *= 2; w.imag = 0; return z, v",
        "z = u + 0j\nfor n in range(i * 3): z = GATE @ z if n % 2 else z * 1j\nreturn z",
        "z = u + 1j * v; z[:] = z.real; w = v * 1j; w[u > 0] += 2; return z, w",
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize("group", GROUPS)
def test_snippets(group):
    assert_agree(GROUPS[group], TOP)
