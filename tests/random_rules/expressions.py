"""Rules that compute with numbers, arrays and lists.

A `step` is grown a statement at a time, and each candidate is run by Python on all the inputs. So
the kind and shape of every value are known, and what the docs list as differing from Python
(dividing by zero, leaving a function's domain, integers past 64 bits) is kept out.
"""

import copy
import random
import re
import textwrap
import warnings
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
from rule_templates import BLOCKS, FAMILIES, LITERALS, PRELUDE

LANES = 24
STATEMENTS = 12
RAISED = (IndexError, ValueError, AssertionError)  # What some of a rule's lanes may raise.
FIELDS = {
    "x": "0.0",
    "y": "0.0",
    "half": "np.float32(0)",
    "i": "0",
    "n": "0",
    "flag": "False",
    "vector": "np.zeros(3)",
    "floats": "np.zeros(4, np.float32)",
    "counts": "np.zeros(4, int)",
    "octets": "np.zeros(3, np.uint8)",
    "mask": "np.zeros(4, bool)",
    "matrix": "np.zeros((3, 3))",
    "grid": "np.zeros((3, 4), np.int32)",
}

_TASK = """

class Generated(batchsim.Task):
    observation_space = Box(0, 1, (1,))
    action_space = Discrete(1)

    class State:
{fields}

    class Info:
{reports}

    def reset():
        pass

    def observe():
        return 0.0

    def step(state, info):
{step}
        return 0.0, False
"""

_NUMBERS = {"i": ["0", "1", "2", "3", "(-1)"], "s": ["2", "0.5", "(-3.0)"], "x": ["1", "1.25"]}
_NUMBER = int | float | np.number | np.bool_
_HOLE = re.compile(r"( *)\{body\}|\{(\w+)\}")
_FLAWS = ("domain", "expected a", "zero")  # In a message: compiled code may give NaN or 0 instead.


class _Unsuitable(Exception):
    pass


def generate(family, seed):
    """The source of a task called Generated, and inputs for it as {field: (LANES, …) array}."""
    inputs = _inputs(np.random.default_rng(seed))
    return _Rule(family, seed, inputs).grow(), inputs


def _inputs(rng):
    inputs = {}
    for name, declared in FIELDS.items():
        zeros = np.asarray(eval(declared))
        shape = (LANES, *zeros.shape)
        inputs[name] = {
            "f": rng.integers(-12, 13, shape) / 4,
            "i": rng.integers(-2, 4, shape),
            "u": rng.choice([0, 1, 2, 3, 127, 200, 255], shape),
            "b": rng.random(shape) < 0.5,
        }[zeros.dtype.kind].astype(zeros.dtype)
    return inputs


def _kinds(value):
    """The holes that `value` may fill."""
    if isinstance(value, list | tuple):
        return "ln" if isinstance(value, list) else "t"
    kind = np.asarray(value).dtype.kind
    if isinstance(value, _NUMBER):
        return "sx" + {"b": "b", "f": ""}.get(kind, "i")
    return "ax" + {1: "vn", 2: "m"}.get(value.ndim, "") + {"b": "k", "f": ""}.get(kind, "j")


def _is_exact(value):
    """Whether it is free of rounding, which a later comparison or `floor` could blow up."""
    array = np.asarray(value, float)
    return bool(np.all((np.abs(array) < 512) & (array * 16 % 1 == 0)))


class _Rule:
    def __init__(self, family, seed, inputs):
        self.random = random.Random(f"{family} {seed}")
        self.expressions, self.changes = FAMILIES[family]
        self.inputs = inputs
        self.lines, self.names = [], []
        self.nested = []  # Expressions that may stand inside others, with their kinds.
        self.globals = {}
        exec(PRELUDE, self.globals)
        self.values = self.run([], [])

    def grow(self):
        while len(self.lines) < STATEMENTS:
            chance = self.random.random() * (len(self.lines) >= 3)
            is_expression = chance < 0.55
            templates = self.expressions if is_expression else self.changes
            template = self.random.choice(templates if chance < 0.8 else BLOCKS)
            for _ in range(30):  # Or the templates that seldom fit would seldom be seen.
                with suppress(_Unsuitable):
                    self.add(template, is_expression)
                    break
        reports = [_report(name, self.values[name]) for name in self.names]
        declarations = [f"{name} = {value}" for name, value in FIELDS.items()]
        return PRELUDE + _TASK.format(
            fields=_indented(declarations, 8),
            reports=_indented([declared for declared, _ in reports] or ["pass"], 8),
            step=_indented([*self.lines, *(stored for _, stored in reports)], 8),
        )

    def add(self, template, is_expression):
        self.pool = {
            name: set.intersection(*(set(_kinds(value)) for value in values))
            for name, values in self.values.items()
            if all(map(_is_exact, values))
        }
        names, line = list(self.names), self.fill(template)
        expression = line if is_expression else None
        if expression:
            names.append(f"v{len(names)}")
            line = f"{names[-1]} = {expression}"
        values = self.run([*self.lines, line], names)
        if not all(_is_exact(value) for name in self.pool for value in values[name]):
            raise _Unsuitable
        for name in names:
            _report(name, values[name])
        self.lines.append(line)
        self.names, self.values = names, values
        made = values[names[-1]]
        if expression and all(map(_is_exact, made)):
            self.nested.append((f"({expression})", _kinds(made[0])))
        if not expression:
            self.nested.clear()  # Their operands may have changed.

    def fill(self, template, depth=0):
        chosen = {"name": f"k{len(self.lines)}{depth}"}
        pool = dict(self.pool)

        def filled(match):
            hole = match[2]
            if hole is None:
                if "{name}" in template:
                    kinds = set("sx" if "{v}" in template else "sxi")
                    self.pool = pool | {chosen["name"]: kinds}
                nests = depth == 0 and self.random.random() < 0.25
                body = self.fill(self.random.choice(BLOCKS if nests else self.changes), depth + 1)
                self.pool = pool
                return textwrap.indent(body, match[1])
            if hole in LITERALS:
                return self.random.choice(LITERALS[hole])
            if hole.isupper() and hole not in chosen:
                chosen[hole] = self.pick(hole.lower(), is_target=True)
            return chosen.get(hole) or self.pick(hole)

        return _HOLE.sub(filled, template)

    def pick(self, kind, is_target=False):
        names = [name for name, kinds in self.pool.items() if kind in kinds]
        if is_target:  # Never a loop's counter, so that loops end.
            names = [name for name in names if not name.startswith("k")]
        choices = names + 2 * [name for name in names if not name.startswith("state.")]
        if not is_target:
            choices += [text for text, kinds in self.nested if kind in kinds and len(text) < 50]
            choices += [self.random.choice(_NUMBERS[kind])] if kind in _NUMBERS else []
        if not choices:
            raise _Unsuitable
        return self.random.choice(choices)

    def run(self, lines, names):
        """{name: its value in each lane that reaches the end}. Most lanes must."""
        body = _indented([*lines, f"return [{', '.join(names)}]"], 4)
        with warnings.catch_warnings(), np.errstate(all="raise"):
            warnings.simplefilter("error")
            try:
                exec(f"def step(state):\n{body}", self.globals)
            except SyntaxError:
                raise _Unsuitable from None
            rows = [row for lane in range(LANES) if (row := self.run_lane(lane))]
        if len(rows) < LANES * (1 - (len(lines) + 4) / STATEMENTS / 3):
            raise _Unsuitable
        everything = [*(f"state.{name}" for name in FIELDS), *names]
        return dict(zip(everything, zip(*rows, strict=True), strict=True))

    def run_lane(self, lane):
        given = {name: array[lane] for name, array in self.inputs.items()}
        state = SimpleNamespace(**{name: _as_read(value) for name, value in given.items()})
        try:
            made = self.globals["step"](state)
        except RAISED as error:
            if any(flaw in str(error) for flaw in _FLAWS):
                raise _Unsuitable from None
            return None
        except (ArithmeticError, TypeError, AttributeError, NameError, Warning):
            raise _Unsuitable from None
        for name, value in vars(state).items():
            before, after = np.asarray(given[name]), np.asarray(value)
            if (after.shape, after.dtype) != (before.shape, before.dtype):
                raise _Unsuitable
        return [*vars(state).values(), *made] if isinstance(made, list) else None


def _as_read(value):
    return value.item() if value.ndim == 0 and value.dtype.kind in "bi" else copy.copy(value)


def _report(name, values):
    """How to declare an Info field for a variable with these values, and how to store it there."""
    try:
        arrays = [np.asarray(value, float) for value in values]
    except ValueError:
        raise _Unsuitable from None
    shapes = {array.shape for array in arrays}
    if any(array.size > 64 or np.any(np.abs(array) > 1e6) for array in arrays):
        raise _Unsuitable
    if any(np.asarray(value).dtype == np.float16 for value in values):
        raise _Unsuitable
    if shapes == {()}:
        return f"{name} = 0.0", f"info.{name} = {name}"
    if () in shapes or len({shape[1:] for shape in shapes}) > 1 or not any(a.size for a in arrays):
        raise _Unsuitable
    # What is not written keeps this value, so a wrong length shows too.
    declared = f"{name} = np.full({max(shapes)}, -99.0)"
    return declared, f"info.{name}[: len({name})] = {name}"


def _indented(lines, width):
    return textwrap.indent("\n".join(lines), " " * width)
