"""Every NumPy function that rules can call is held to NumPy, on seeded random calls."""

import pytest
from compiler.numpy_calls import tables
from compiler.numpy_calls.checking import check, numbers_of_calls

each_entry = pytest.mark.parametrize("entry", tables.TABLE, ids=lambda entry: entry.name)


@each_entry
def test_an_ordinary_call_compiles_and_agrees(entry):
    check(entry, [0])


@pytest.mark.slow
@each_entry
def test_any_call_agrees_or_is_refused(entry):
    check(entry, numbers_of_calls(max(5, len(entry.generators) + 1))[1:])
