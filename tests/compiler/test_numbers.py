"""Operators and `math` on special values, against Python: one lane at a time, and in vectors."""

import ast
import itertools
import math
import random
import re
import sys
import warnings

import numpy as np
import pytest
from snippets import assert_agree
from tasks.cells import run_cell

import batchsim

EDGES = (2**31, 2**32, 3037000499, 2**53, 2**62, 2**63 - 1)
INTEGERS = [0, 1, -1, 2, -2, 3, 5, -7, 10, 20, 21, 62, 63, 64, 65, -64, 1000, -1075, 10**18 + 7]
INTEGERS += [sign * (edge + gap) for edge in EDGES for sign in (1, -1) for gap in (-1, 0, 1)]
INTEGERS.remove(2**63)
FLOATS = [0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 0.1, 2.675, 25.0, 171.7, 709.0, 710.0, 1e-160, 1e155]
FLOATS += [5e-324, 1e-310, 2.0**53, 2.0**53 + 2, 2.0**63, 1e22, 1e308, sys.float_info.max, math.inf]
FLOATS += [-x for x in FLOATS] + [math.nan]
# i, j and k are Python's integers, x, y and z its floats, and p is a field declared as a float.
POOLS = dict.fromkeys("ijk", INTEGERS) | dict.fromkeys("xyzp", FLOATS)
POOLS |= dict.fromkeys("cd", (False, True)) | {"n": range(-3, 70), "s": range(-3, 4)}
KINDS = (bool, np.bool_, int, np.integer, np.float32, float)
_TEMPLATE = """
import math
import numpy as np
from gymnasium.spaces import Box, Discrete
import batchsim

class Numbers(batchsim.Task):
    observation_space, action_space = Box(0, 1, (1,)), Discrete({count})

    class State:
        i = j = k = n = s = 0
        x = y = z = p = 0.0
        c = d = False

    class Info:
        kind = whole = 0
        real = 0.0

    def reset():
        pass

    def observe():
        return 0.0

    def step(state, action, info):
        i, j, k, n, s, c, d = state.i, state.j, state.k, state.n, state.s, state.c, state.d
        x, y, z, p = float(state.x), float(state.y), float(state.z), state.p
{cases}
        return 0.0, False

def record(info, result):
    info.kind = {kinds}
    info.real = float(result)
    if isinstance(result, (int, np.integer)):
        info.whole = int(result)
"""


def recorded(result):
    is_whole = isinstance(result, int | np.integer)
    kind = sum(isinstance(result, kind) << place for place, kind in enumerate(KINDS))
    return kind, int(result) if is_whole else 0, float(result)


def in_python(expression, values):
    """What it gives, or the exception. Also whether that, or a step on the way, passes 64 bits."""
    is_huge = re.search(r"(\*\*|<<|factorial\(|perm\(|comb\() ?\(?-?[ij]", expression)
    if is_huge and "x" not in expression and abs(values.get("j", values.get("i", 0))) > 2000:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return eval(expression, {"math": math, "np": np}, values)
    except (ArithmeticError, ValueError, TypeError, IndexError) as error:
        return error


def in_rule(env, action, values):
    env.reset()
    for name, value in values.items():  # set_attr takes no NaN.
        env._stepper.storage.arrays[f"state.{name}"][:] = value
    try:
        info = env.step(np.full(env.num_envs, action))[4]
    except (ArithmeticError, ValueError, TypeError, IndexError) as error:
        return error
    return tuple(info[name][-1].item() for name in ("kind", "whole", "real"))


def agrees(got, wanted, is_exact):
    if isinstance(wanted, complex):
        return isinstance(got, ValueError) and "complex" in str(got)
    if isinstance(wanted, Exception):
        return type(got) is type(wanted) or "complex" in f"{wanted}{got}"
    if type(wanted) is int and not -(2**63) <= wanted < 2**63:
        return isinstance(got, OverflowError) and bool(re.search("64 bits|holds int64", str(got)))
    if isinstance(got, Exception):
        return False
    *exact, real = recorded(wanted)
    is_near = real and not is_exact and math.isclose(got[2], real, rel_tol=1e-13, abs_tol=1e-307)
    return list(got[:2]) == exact and (repr(got[2]) == repr(real) or is_near)


def meets_a_limit(expression, values, error):
    """Whether it is one of the compiler's own errors, and a part of the expression calls for it."""
    nodes = (node for node in ast.walk(ast.parse(expression)) if isinstance(node, ast.expr))
    parts = [in_python(ast.unparse(node), dict(values)) for node in nodes]
    return "64 bits" in str(error) and any(type(x) is int and abs(x) >= 2**63 for x in parts)


def check(*groups, is_exact=True, draws=150, has_long_parts=False):
    expressions = [expression for group in groups for expression in group]
    cases = [f"        if action == {n}: record(info, {e})" for n, e in enumerate(expressions)]
    names = (
        f"np.{kind.__name__}" if kind.__module__ == "numpy" else kind.__name__ for kind in KINDS
    )
    kinds = " + ".join(f"isinstance(result, {name}) * {2**n}" for n, name in enumerate(names))
    source = _TEMPLATE.format(count=len(cases), cases="\n".join(cases), kinds=kinds)
    task = run_cell(source, "Numbers")
    envs = [batchsim.make(task, count) for count in (1, 16)]
    stepper = envs[0]._stepper
    text = stepper.runner.program(stepper.actions.dtype).translation.source("entry").text
    assert "advance.wide" in text
    wrong, rng = [], random.Random(0)
    for action, expression in enumerate(expressions):
        used = sorted(POOLS.keys() & set(re.findall(r"\w+", expression)))
        rows = list(itertools.product(*(POOLS[name] for name in used[:2])))
        for row in (
            rng.sample(rows, draws) if len(rows) > draws else rows * (1 + 9 * (len(used) > 2))
        ):
            values = dict(zip(used, row, strict=False))
            values |= {name: rng.choice(POOLS[name]) for name in used[2:]}
            if (wanted := in_python(expression, dict(values))) is None:
                continue
            for env in envs:
                got = in_rule(env, action, values)
                if agrees(got, wanted, is_exact):
                    continue
                if not (has_long_parts and meets_a_limit(expression, values, got)):
                    wrong.append(f"{expression} with {values}: {got!r}, not {wanted!r:.40}")
    assert not wrong, "\n".join({line.split(" with ")[0]: line for line in wrong}.values())


ARITHMETIC, COMPARISONS = ("+", "-", "*", "/", "//", "%"), ("<", "<=", ">", ">=", "==", "!=")


def test_operators_on_integers():
    check(
        [f"i {sign} j" for sign in (*ARITHMETIC, "<<", ">>", "&", "|", "^", "<")],
        [f"i {sign} {c}" for sign in ARITHMETIC for c in (0, -1, 8, -(2**63))],
        [f"{c} {sign} i" for sign in ("-", "*", "//", "%") for c in (3, -(2**63))],
        ["-i", "abs(i)", "~i", "+c", "c + d", "c & d", "1 << n", "-3 << n", "i << 62", "i << 64"],
        ["i ** 2", "i ** 3", "s ** 63", "i ** 0", "s ** abs(n)", "i ** (s + 3)", "3 ** abs(n)"],
        ["(-2) ** abs(n)", "divmod(i, j)[0]", "i < 2**70", "x + 1"],
    )


def test_a_remainder_or_a_mask_is_exact_however_large_the_product():
    mask, odd = 2**64 - 1, 0x9E3779B97F4A7C15
    check(
        [
            "(i * j + k) % 1000003",
            "(i * j - k) % (2**61 - 1)",
            "i * j % k",
            "i * i * j % (2**63 - 25)",
        ],
        ["(k - i * j) % -97", "i ** 5 % 11", "(i << 40) % 1001", f"i * {odd} % j", "2**200 % i"],
        ["(i * j + k) & 0xFFFFFFFF", "(i * j ^ k) % 2**32", "-(i * j) & 255", "(i << n % 99) & 7"],
        ["i * j & (k & 0x7FFFFFFFFFFFFFFF)", f"(i * {odd} & {mask}) >> 11", f"i * j & {mask}"],
        [f"(i * j & {mask}) % 1000", "(i * j % 2**64) / 2**64", f"(i * j & {mask}) > k"],
        [f"((h := i * {odd} & {mask}) ^ h >> 31) * {odd} % 2**64 >> 1"],
        ["int(np.int64(i).astype(np.uint64)) % 1000", "np.int64(i).astype(np.uint64).item() >> 1"],
        ["i ** 50 % 7", "i ** abs(n) % j", "3 ** (n + 3) % 1000003", "x * y + z * x"],
    )


def test_operators_on_floats():
    check(
        [f"{a} {sign} {b}" for sign in ARITHMETIC[3:] for a, b in ("xy", "pi", "ip", "px")],
        [f"{a} {sign} {b}" for sign in COMPARISONS for a, b in ("ix", "pi")],
        [f"x {sign} {c}" for sign in ("<", ">=", "==") for c in (2**53 + 1, 10**22 + 1, 10**400)],
        ["i > 2.0**53", "x + 10**30", "(p > 0) + (p > 1)", "~(p > 0)", "-p", "abs(p)", "p / 0"],
        ["min(x, y)", "max(x, y)", "max(p, y, z)", "min([x, y, z])", "divmod(x, y)[1]"],
        ["int(x)", "round(x)", "math.floor(p)", "math.ceil(x)", "math.trunc(x)", "float(i)"],
        ["x.is_integer()", "bool(x)"],
    )


def test_powers_of_floats():
    check(
        ["x ** y", "p ** i", "i ** x", "x ** 2", "x ** 3", "p ** -1", "x ** 0.5", "x ** -1.5"],
        ["x ** 0", "2.0 ** x", "s ** -s", "2 ** -s", "i ** -2", "1.0 * s ** n", "float(10 ** s)"],
        ["math.pow(x, y)", "math.pow(x, 2)", "math.pow(x, -0.5)"],
        is_exact=False,
    )


ONE = """acos acosh asin asinh atan atanh cbrt cos cosh degrees erf erfc exp exp2 expm1 fabs gamma
    isfinite isinf isnan lgamma log log10 log1p log2 radians sin sinh sqrt tanh"""


@pytest.mark.slow
def test_functions_of_floats():
    check(
        [f"math.{name}(x)" for name in ONE.split()],
        [f"math.{name}(x, y)" for name in ("atan2", "hypot", "log")],
        ["math.tan(x)", "math.sqrt(i)", "math.log(i)", "math.hypot(x)", "math.hypot(x, y, z)"],
        ["math.dist((x, y, 1), (0, z, x))", "round(x, n)", "round(x, -n)", "round(x, 300 + n)"],
        is_exact=False,
    )


def test_exact_functions_of_floats():
    check(
        [
            f"math.{name}(x, y)"
            for name in ("copysign", "fmod", "nextafter", "remainder", "isclose")
        ],
        [f"math.{name}(x)[{part}]" for name in ("frexp", "modf") for part in (0, 1)],
        ["math.ldexp(x, i)", "math.ldexp(x, 1000 + n)", "math.ldexp(x, -1020 - n)", "math.ulp(x)"],
        ["math.isclose(x, y)", "math.isclose(x, y, rel_tol=z)", "round(x, s)", "round(p, 2)"],
    )


@pytest.mark.slow
def test_functions_of_integers():
    check(
        ["math.gcd(i >> 1, j >> 1, k >> 1)", "math.lcm(i >> 1, j >> 1)", "math.isqrt(i)"],
        [
            "math.factorial(n)",
            "math.perm(n, s + 9)",
            "math.comb(n + 9, 30 + s)",
            "math.comb(i, s)",
        ],
        ["math.prod((i, j))", "sum((i, j))", "round(i, s)", "round(i >> 1, -n)", "math.floor(i)"],
        ["pow(i, n, j >> 1)", "(i >> 1).bit_length()", "i.bit_count()"],
    )


MIXED = ("(i if c else x)", "(i if c else np.int64(j))", "(x if c else np.float64(y))")


def test_patterns_and_attributes_follow_a_type_that_varies_by_lane():
    uses = [
        "match v:\n  case int(2): return 1\n  case int(): return 2\n  case float(a): return a",
        "return v.bit_length() if isinstance(v, int) else v.is_integer()",
        "return hasattr(v, 'bit_length'), getattr(v, 'bit_length', lambda: -1)()",
        "return type(v.imag) is int, type(v.real) is int, v.__class__ is int",
    ]
    assert_agree([f"v = i if x > 0 else y\n{use}" for use in uses])


def test_a_number_keeps_its_type_where_paths_meet():
    either, _, real = MIXED
    check(
        [*MIXED, "(c if d else n)", "(0 if c else p)", f"{either} + (j if d else 0.5)"],
        [f"{x} {sign} j" for x in MIXED for sign in (*ARITHMETIC, "<", "==")],
        [f"1 / {x}" for x in MIXED],
        [f"-{either}", f"abs({either})", f"{either} > y", f"{either} & 3", f"int({either})"],
        [f"round({either})", f"round({either}, 1)", "(s if c else x) ** 2", f"{real} ** -1"],
        [f"type({either}) is int", f"({real} > 0) + ({real} > 1)", f"{real} * np.float32(3)"],
        [f"(np.ones(1, np.float32) * {real})[0]", "(1, 2, 3)[s if c else 0.5]"],
        ["(c if d else np.bool_(c)) is True", "(np.int32(2**31 - 1) if c else s) + 1"],
        ["(2**64 if c else s) % 7", "min(math.inf, i) % 1000"],
    )


def random_expression(rng, depth):
    if not depth:
        leaves = ["i", "j", "k", "s", "s", "c", "x", "(i & 255)", "(j >> 40)", "np.int64(s)"]
        return rng.choice([*leaves, "0", "1", "-3", "8", "0.5", str(2**32), str(2**64 - 1)])
    a, b = (random_expression(rng, rng.randrange(depth) if n else depth - 1) for n in (0, 1))
    a, b = rng.sample([a, b], 2)
    forms = [f"({a} {sign} {b})" for sign in (*ARITHMETIC, "+", "*", "%", "<", "==")]
    forms += [f"(int({a}) {sign} int({b}))" for sign in "&&|^"]
    forms += [f"({a} if {flag} else {b})" for flag in "ccdd"] + [f"max({a}, {b})", f"abs({a})"]
    return rng.choice([*forms, f"(-int({a}) >> 7)", f"(int({a}) << abs(n))", f"(0 - {a})"])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_random_expressions(seed):
    rng = random.Random(seed)
    expressions = [random_expression(rng, rng.choice([2, 3, 3, 4])) for _ in range(50)]
    floats = [" + ".join(["x * y"] * 99)]  # So that vectorising pays.
    check(expressions, floats, is_exact=False, draws=60, has_long_parts=True)
