"""The public names. A release may add to them, and never takes one away."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from surface import surface

import batchsim

RELEASED = json.loads(Path(__file__).with_name("released.json").read_text())


def breaks(released, now):
    """Why a call that worked with the `released` arguments might not with those of `now`."""
    yield from (f"{each.strip('=')} cannot be named" for each in released if f"/{each}" in now)
    released, now = ([each.lstrip("/") for each in side] for side in (released, now))
    places = [each.strip("=") for each in now if not each.startswith("*")]
    is_optional = {each.strip("*="): each.endswith("=") for each in now if "**" not in each}
    for place, each in enumerate(released):
        name = each.strip("*=")
        if "**" in each:
            if not any("**" in other for other in now):
                yield f"{each} is gone"
        elif name not in is_optional:
            yield f"{name} is gone"
        elif not each.startswith("*") and places[place : place + 1] != [name]:
            yield f"{name} has moved"
    required = {each.strip("*") for each in released}
    yield from (f"{k} is now required" for k, v in is_optional.items() if not (v or k in required))


def test_nothing_that_was_released_is_gone():
    now = surface()
    problems = [f"{name} is gone" for name in RELEASED if name not in now]
    for name in RELEASED.keys() & now.keys():
        problems += [f"{name}: {why}" for why in breaks(RELEASED[name], now[name])]
    assert problems == []


@pytest.mark.parametrize(
    ("now", "problems"),
    [
        ("a b= c= *key= *more= **rest", []),
        ("a= b= key= **rest", []),
        ("/a b= *key= **rest", ["a cannot be named"]),
        ("a b= **rest", ["key is gone"]),
        ("a b= *key=", ["**rest is gone"]),
        ("a c= b= *key= **rest", ["b has moved"]),
        ("a *b= *key= **rest", ["b has moved"]),
        ("a b *key= *more **rest", ["b is now required", "more is now required"]),
    ],
)
def test_a_change_of_arguments_is_judged(now, problems):
    assert list(breaks(["a", "b=", "*key=", "**rest"], now.split())) == problems


def test_every_public_name_loads():
    assert sorted(batchsim.__all__) == sorted([*batchsim._MODULES, "trading", "__version__"])
    assert all(getattr(batchsim, name) is not None for name in batchsim.__all__)


def test_the_public_names_load_no_extra():
    code = "from batchsim import *; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "torch", "matplotlib", "stable_baselines3", "ray"} & set(loaded)
