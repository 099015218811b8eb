"""A user's subclasses of list and dict."""

import pickle

import numpy as np
import pytest
from importing.envs import actions_for, assert_equals_python, played
from importing.test_containers import Keeper
from snippets import assert_agree, task_of

import batchsim

TOP = """
    class Deck(list):
        def __init__(self, size=3):
            super().__init__(range(size))
            self.drawn = 0
        def draw(self):
            self.drawn += 1
            return self.pop()

    class Row(list): pass

    class Dotted(dict):
        __getattr__, __setattr__, __delattr__ = dict.get, dict.__setitem__, dict.__delitem__

    class Strict(dict):
        def __getattr__(self, name):
            try: return self[name]
            except KeyError: raise AttributeError(name) from None
        def __setattr__(self, name, value): self[name] = value

    class Bunch(dict):
        def __init__(self, *args, **values):
            dict.__init__(self, *args, **values)
            self.__dict__ = self

    class Squares(dict):
        def __missing__(self, key): return self.setdefault(key, key * key)
"""


def test_they_agree_with_python():
    assert_agree(
        [
            "d = Deck(i + 2); return d.draw(), d.drawn, d[0], d[::-1], len(d), j in d, not d",
            "r = Row(k); r.sort(); r[i] = 9; del r[0]; return r, np.array(r), sum(r), max(r), [*r]",
            "a = b = Row([i]); a += [j]; a *= 2; return b, a is b, a + [1], [1] + a, 2 * a",
            "r = Row([i]); return r == [j], [j] != r, r < Row([j]), r == (i,), r != 3, [j] >= r",
            "Row([i, j]) == np.int64(1), np.int64(1) != (i, j), np.int64(i) * Row([1])",
            "r = Row([i]); return type(r) is Row, type(r[:]) is list, type(r.copy()) is list",
            "r = Row(k); rng.shuffle(r); return rng.choice(r), list(reversed(r)), sorted(r)",
            "r = Row(); heapq.heappush(r, i); bisect.insort(r, j); return r, heapq.heappop(r)",
            "d = Dotted(a=i); d.b = x; d.a += 1; del d.b; return d['a'], d.b, len(d), d.get('a')",
            "d = Strict(a=i); return d.a, hasattr(d, 'b'), getattr(d, 'c', j), 'a' in d",
            "d = Strict(a=i); return d == {'a': j}, {'a': j} != d, d != 3, (d | {'b': 1})['b']",
            "d = Bunch({'a': i}, b=j); d.c = 2; d['a'] += 1; del d.b; return d.a, [*d.values()]",
            "d = Bunch(a=i)\nif j: d.b = 1\nreturn hasattr(d, 'b'), dict(d)['a'], {**d}['a']",
            "d = Squares(); return d[i], d.get(j), len(d), isinstance(d, dict), list(d.items())",
            "d = Strict(); d[i] = 1  # raises\nreturn d[j] + d.absent",
        ],
        TOP,
    )


def test_a_copy_that_would_lose_its_class_is_refused():
    env = batchsim.make(task_of(["copy.copy(Deck(i)).drawn", "copy.deepcopy(Row([i]))"], TOP))
    with pytest.raises(TypeError, match=r"(?s)cannot copy a Deck.*cannot copy a Row"):
        env.reset()


class Deck(list):
    def __init__(self):
        super().__init__(range(6))
        self.refills = 0

    def draw(self, rng):
        if not self:
            self.extend(range(6))
            self.refills += 1
            rng.shuffle(self)
        return self.pop()


class Dotted(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__


class Bunch(dict):
    def __init__(self, **values):
        super().__init__(**values)
        self.__dict__ = self


class Dealer(Keeper):
    def __init__(self):
        self.shoe, self.settings, self.totals = Deck(), Dotted(bonus=2), Bunch(won=0)

    def start(self):
        self.hand, self.player = Deck(), Dotted(score=0.0, cards=[])

    def advance(self, action):
        self.player.cards.append(self.hand.draw(self.np_random))
        self.player.score += self.shoe.draw(self.np_random) * self.settings.bonus
        self.totals.won += action
        return sum(self.player.cards), self.player.score, self.shoe.refills, self.totals["won"]


@pytest.mark.parametrize("compiled", [True, False])
def test_each_lane_keeps_its_own(compiled):
    env = assert_equals_python(Dealer, lanes=4, compiled=compiled)
    copy, actions = pickle.loads(pickle.dumps(env)), actions_for(env, 20)
    np.testing.assert_array_equal(played(copy, actions), played(env, actions))
    shoe, totals = env.get_attr("shoe")[0], env.get_attr("totals")[0]
    assert (type(shoe), shoe.refills) == (Deck, 9)
    assert vars(totals) is totals
