"""Argument checks, extras and printable text."""

import numpy as np
import pytest

from batchsim.support import checks
from batchsim.support.extras import require
from batchsim.support.text import printable


@pytest.mark.parametrize(
    ("check", "value", "expected"),
    [
        (checks.integer, np.uint8(3), 3),
        (checks.real, np.float32(0.5), 0.5),
        (checks.real, 2, 2.0),
        (checks.flag, np.True_, True),
    ],
)
def test_good_values_become_plain_python(check, value, expected):
    assert repr(check("size", value)) == repr(expected)


@pytest.mark.parametrize(
    ("check", "arguments", "error"),
    [
        (checks.integer, (True,), TypeError),
        (checks.integer, (1.0,), TypeError),
        (checks.integer, (0,), ValueError),
        (checks.integer, (4, 1, 3), ValueError),
        (checks.real, ("1",), TypeError),
        (checks.real, (np.nan,), ValueError),
        (checks.real, (10**400,), ValueError),
        (checks.real, (-0.1, 0), ValueError),
        (checks.real, (1.1, 0, 1), ValueError),
        (checks.flag, (1,), TypeError),
        (checks.choice, (1, ["small"]), TypeError),
        (checks.choice, ("big", ["small"]), ValueError),
    ],
)
def test_bad_values_are_refused_by_name(check, arguments, error):
    with pytest.raises(error, match="size"):
        check("size", *arguments)


def test_a_suggestion_is_the_nearest_name_or_all_of_them():
    assert checks.suggestion("GRAVTY", ["length", "Gravity"]) == "Did you mean 'Gravity'?"
    assert checks.suggestion(7, ["length", "tau"]) == "Choose from: length, tau."
    assert checks.suggestion("tau", []) == "There are none."


def test_a_missing_extra_says_how_to_install_it():
    assert require("numpy.linalg", "data", "Solving") is np.linalg
    with pytest.raises(
        ImportError, match=r'Plotting needs not_installed .*pip install "\.\[plot\]"'
    ):
        require("not_installed.pyplot", "plot", "Plotting")


def test_printable_spells_out_control_characters():
    assert printable("é 日本\x1b[2J\n\u202e") == r"é 日本\x1b[2J\n\u202e"


def test_a_float_just_past_the_integers_is_not_kept_where_a_cast_saturates():
    given = np.array([2.0**63, -(2.0**63), 3.0, 3.5])
    saturated = np.array([2**63 - 1, -(2**63), 3, 3])
    assert checks.kept_by_cast(saturated, given).tolist() == [False, True, True, False]
