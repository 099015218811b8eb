"""A damaged snapshot is a ValueError. Nothing in it is run, or written to CPython's memory."""

import itertools
import json
import pickle

import numpy as np
import pytest
from importing.envs import actions_for, played
from importing.test_containers import Keeper, demand

import batchsim
from batchsim.compiler.lib.python.standard import real_generators
from batchsim.compiler.lib.registry import conversion_of


def plain(rng):
    return rng


class Collector(Keeper):
    def start(self):
        self.demand, self.shifts = demand(plain(self.np_random)), itertools.cycle([3, 1, 2])
        self.cells, self.legacy = set(range(0, 60, 3)), np.random.RandomState(1)
        self.counted = np.random.Generator(np.random.Philox(2))
        self.older = np.random.RandomState(np.random.SFC64(3))
        self.grid, self.things = np.zeros((2, 3)), np.array([None, 1], object)
        self.row = self.grid[1]

    def advance(self, action):
        drawn = self.counted.random() + self.older.randn() + self.counted.spawn(1)[0].random()
        return next(self.demand), next(self.shifts), self.cells.pop(), drawn


@pytest.fixture(scope="module")
def env():
    env = batchsim.make(Collector, 1, compiled=False)
    env.reset(seed=0)
    env.step([0])
    return env


def restore(env, name, change):
    """From a snapshot in which `change` has altered the value of one attribute."""
    meta, arrays = env.snapshot().to_store()
    text, _, data = arrays["objects.data"].tobytes().partition(b"\0")
    rows = json.loads(text)
    change(next(row[2] for row in rows if row[1] == name))
    stored = np.frombuffer(json.dumps(rows).encode() + b"\0" + data, np.uint8)
    sizes = {x: np.array([len(stored)]) for x in arrays if x.startswith("objects.")}
    env.restore(type(env.snapshot())(meta, arrays | sizes | {"objects.data": stored}))


def test_an_undamaged_one_goes_on_alike(env):
    snapshot, actions = env.snapshot(), actions_for(env, 4)
    wanted = played(env, actions)
    env.restore(snapshot)
    restore(env, "cells", lambda node: None)
    np.testing.assert_array_equal(played(env, actions), wanted)


def setting(*path, to):
    def change(node):
        for step in path[:-1]:
            node = next(iter(node.values())) if step is ... else node[step]
        node[path[-1]] = to

    return change


def at_offset(by):
    def change(node):
        ((name, parts),) = node[2].items()
        offset, rest = name.split(" ", 1)
        node[2] = {f"{int(offset) + by} {rest}": parts}

    return change


def in_table(change):
    def changed(node):
        table = node[2]["_table"][1:]
        change(table, [place for place in range(4, table[0] + 5) if table[place] >= 0])
        node[2]["_table"][1:] = table

    return changed


def swap(table, taken):
    table[taken[0]], table[taken[-1]] = table[taken[-1]], table[taken[0]]


def fill_up(table, taken):
    table[4 : table[0] + 5] = [-2 if slot == -1 else slot for slot in table[4 : table[0] + 5]]
    table[1] = table[0] + 1


def in_state(name, value):
    def change(node):
        parts = json.loads(bytes.fromhex(node[2]["described"][1]))
        parts[1][name] = value
        node[2]["described"][1] = json.dumps(parts).encode().hex()

    return change


DAMAGE = {
    "not a generator": ("demand", setting(2, ..., 2, to=["named", "plain"])),
    "not after a yield": ("demand", at_offset(2)),
    "beyond the code": ("demand", at_offset(4000)),
    "a loop too few": ("demand", setting(2, ..., 4, to=["tuple", "tuple"])),
    "not an iterator": ("demand", setting(2, ..., 4, to=["tuple", "tuple", 5])),
    "mask": ("cells", in_table(lambda table, taken: table.__setitem__(0, table[0] - 1))),
    "huge mask": ("cells", in_table(lambda table, taken: table.__setitem__(0, 2**20 - 1))),
    "fill": ("cells", in_table(lambda table, taken: table.__setitem__(1, 0))),
    "a member twice": ("cells", in_table(lambda x, taken: x.__setitem__(taken[0], x[taken[1]]))),
    "wrong slots": ("cells", in_table(swap)),
    "no empty slot": ("cells", in_table(fill_up)),
    "endless index": ("shifts", setting(2, "_index", to=2**60)),
    "buffer": ("counted", in_state("buffer_pos", -(2**20))),
    "a pickle": ("counted", setting(2, to={"pickled": ["bytes", pickle.dumps(5).hex()]})),
    "view of objects": ("row", setting(1, to=["objects", [6], *range(6)])),
    "view before its base": ("row", setting(4, to=-8)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_it_is_refused(env, damage):
    with pytest.raises(ValueError, match="damaged"):
        restore(env, *DAMAGE[damage])


def test_a_twister_must_be_within_its_key():
    conversion = conversion_of(np.random.RandomState)
    held = conversion.attributes_of(np.random.RandomState(0))
    held["words"][624] = 2**20
    with pytest.raises(ValueError, match="pos"):
        conversion.remade(held)


def test_a_column_is_kept_as_json():
    pd = pytest.importorskip("pandas")
    conversion, now = conversion_of(pd.Series), pd.Timestamp("2020-10-25 00:30:00.000000001Z")
    mixed = ["a", None, np.int8(1), 1, True, (1, [2.5]), {"b": b"c"}, pd.NA, pd.NaT, now.date()]
    for series in (
        pd.Series([*mixed, now.tz_convert("Europe/Paris"), now - now.floor("D"), 1j]),
        pd.Series(pd.cut([1, 5, 9], 2)),
        pd.Series(pd.period_range("2020-01", periods=2, freq="M")),
        pd.Series([1, None], dtype="Int16"),
        pd.Series([now, None]),
    ):
        held = conversion.attributes_of(series)
        assert json.loads(held["_kind"].removeprefix("coded "))
        pd.testing.assert_series_equal(again := conversion.remade(held), series)
        assert list(map(type, again)) == list(map(type, series))
    with pytest.raises(KeyError, match="system"):
        conversion.remade(held | {"_kind": 'coded ["system", "ls"]'})


def tangled(n):
    for a in range(n):
        try:
            for b in range(2):
                yield a + b
            raise KeyError
        except KeyError:
            pass
        got = yield -1
        while got is None and a % 2:
            a += 1
            yield a
    yield 9


def test_every_true_place_is_accepted():
    for taken in range(len(list(tangled(3))) + 1):
        list(itertools.islice(real := tangled(3), taken))
        wanted = list(tangled(3))[taken:]
        assert list(real_generators.generator_at(real_generators.suspension_of(real))) == wanted
