"""A rule may call a C function through ctypes."""

import ctypes.util

import pytest
from snippets import assert_agree
from tasks.cells import toy

import batchsim

pytestmark = pytest.mark.skipif(not ctypes.util.find_library("m"), reason="needs libm")

TOP = """
    import ctypes, ctypes.util
    from ctypes import c_double, c_float, c_int

    def from_libm(name, kind, takes=None, loader=ctypes.CDLL, **more):
        function = loader(ctypes.util.find_library("m"))[name]
        function.restype, function.argtypes = kind, [takes or kind]
        for key, value in more.items():
            setattr(function, key, value)
        return function

    cos, cosf = from_libm("cos", c_double), from_libm("cosf", c_float)
    ilogb = from_libm("ilogb", c_int, c_double)
    untyped = from_libm("cos", c_double, argtypes=None)
    of_integer = from_libm("cos", c_double, c_int)
    checked = from_libm("cos", c_double, errcheck=lambda *args: 0.0)
    with_lock = from_libm("cos", c_double, loader=ctypes.PyDLL)
"""


def test_it_gives_pythons_own_numbers():
    assert_agree(["cos(x), cosf(y) * 3, ilogb(x * 64) * 2**40"], TOP)


def test_its_address_is_not_cached(monkeypatch, tmp_path):
    monkeypatch.setenv("BATCHSIM_CACHE_DIR", str(tmp_path))
    env = batchsim.make(toy(top=TOP, outcome="cos(action), False"))
    env.reset(seed=0)
    assert env.step([0])[1][0] == 1
    assert not list(tmp_path.glob("kernel-*"))


@pytest.mark.parametrize("name", ["untyped", "checked", "with_lock", "of_integer"])
def test_what_needs_ctypes_itself_is_refused(name):
    with pytest.raises(TypeError, match=r"argtypes|errcheck|not a float"):
        batchsim.make(toy(f"{name}(state.x)", top=TOP)).reset()
