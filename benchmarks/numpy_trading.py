"""Trading-v0 on one panel, with default options, written to be as fast as NumPy allows.

Nothing loops over lanes or symbols. Every bar's returns are laid out beforehand, so an observation
is one copy; large temporaries are reused; and lanes on one bar share its prices.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

LOOKBACK = 20
FEE, SLIPPAGE, IMPACT, FINANCING = 2e-4, 3e-4, 50e-4, 5e-4
GAMMA, SALT = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xA5A55A5AC3C33C3C)


class NumpyTrading:
    """Lane i has the seed i. `draw_starts(mask)` gives the first bars of those lanes' episodes."""

    def __init__(self, close, lanes, max_weight, episode_length=None, draw_starts=None):
        days, symbols = close.shape
        returns = np.zeros((days + LOOKBACK - 1, symbols), np.float32)
        returns[LOOKBACK:] = close[1:] / close[:-1] - 1
        history = sliding_window_view(returns, LOOKBACK, axis=0).reshape(days, -1)
        self.rows = np.pad(history, ((0, 0), (0, symbols + 1)))  # With room for the account.
        self.close, self.max_weight, self.length = close, max_weight, episode_length or days
        self.draw_starts = draw_starts
        self.seeds = np.arange(lanes, dtype=np.uint64)
        self.cash, self.nav, self.noise = np.ones(lanes), np.ones(lanes), self.seeds ^ SALT
        self.bar, self.end = np.zeros((2, lanes), np.int64)
        self.shares, self.order, self.size, self.slip = np.zeros((4, lanes, symbols))
        self.word, self.shifted = np.zeros((2, lanes, symbols), np.uint64)
        self.ended = np.ones(lanes, bool)
        self._restart(self.ended)

    def step(self, actions):
        if not np.isfinite(actions).all():
            raise ValueError("an action is not finite")
        price, shares, order, size = self._prices(), self.shares, self.order, self.size
        nav = self.cash + _worth(shares, price)

        allowed = np.abs(actions) <= 5
        order[...] = actions
        np.clip(order, -self.max_weight, self.max_weight, out=order)
        concentrated = (np.abs(order, out=size) > 0.5) & allowed
        order *= nav[:, None]
        order -= np.multiply(shares, price, out=size)
        dust = np.where(nav > 0, 1e-9 * nav, np.inf)[:, None]  # A ruined account places no order.
        filled = (np.abs(order, out=size) >= dust) & allowed
        if not filled.all():
            order *= filled
            size *= filled

        # The fill is price × (1 ± slip), so the money that changes hands is order + size × slip.
        slip = self._slippage(filled)
        impact = np.sqrt(size, out=self.shifted.view(np.float64))
        impact *= (IMPACT / np.sqrt(np.maximum(nav, 1e-300)))[:, None]
        slip += impact
        slip *= size
        slip += order
        self.cash -= np.einsum("ij->i", slip)
        self.cash -= FEE * np.einsum("ij->i", np.abs(slip, out=slip))
        shares += np.divide(order, price, out=order)

        held = _worth(shares, price)
        now, gross = self.cash + held, _worth(np.abs(shares, out=size), price)
        self.cash -= FINANCING * np.maximum(gross - now, 0) * (now > 1e-12)
        nav, before = self.cash + held, self.nav
        rewards = np.divide(nav, before, out=np.ones_like(nav), where=np.abs(before) > 1e-12) - 1
        terminated, truncated = nav <= 0, self.bar + 1 >= self.end
        self.nav = nav
        self.bar += ~truncated
        info = {"filled": filled, "rejected": ~allowed, "concentrated": concentrated}
        info = {name: _count(events) for name, events in info.items()}

        if (first := self.ended).any():
            self._restart(first)
            for values in (rewards, terminated, truncated, *info.values()):
                values[first] = 0
        self.ended = terminated | truncated
        info |= {"nav": self.nav.copy(), "first": first}
        return self._observe(), rewards, terminated, truncated, info

    def _restart(self, mask):
        self.cash[mask], self.nav[mask], self.shares[mask] = 1, 1, 0
        self.noise[mask] = self.seeds[mask] ^ SALT
        self.bar[mask] = self.draw_starts(mask) if self.draw_starts else 0
        self.end[mask] = self.bar[mask] + self.length
        self.ended = np.zeros_like(mask)

    def _prices(self):
        """One row if all lanes are on one bar, else a row for each."""
        is_shared = (self.bar == self.bar[0]).all()
        return self.close.take(self.bar[0] if is_shared else self.bar, axis=0)

    def _slippage(self, filled):
        """SplitMix64 only counts, so each order's draw follows from the fills before it."""
        word, shifted = self.word, self.shifted
        if filled.all():
            draws = np.arange(1, word.shape[1] + 1, dtype=np.uint64) * GAMMA
        else:
            draws = np.cumsum(filled, axis=1, dtype=np.uint64) * GAMMA
        np.add(self.noise[:, None], draws, out=word)
        self.noise[:] = word[:, -1]
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            word ^= np.right_shift(word, shift, out=shifted)
            word *= np.uint64(factor)
        word ^= np.right_shift(word, 31, out=shifted)
        word >>= 11
        slip = np.multiply(word.view(np.int64), SLIPPAGE / 2**52, out=self.slip)
        slip -= SLIPPAGE
        np.abs(slip, out=slip)
        slip += SLIPPAGE
        return slip

    def _observe(self):
        lanes, symbols = self.shares.shape
        observations = self.rows.take(self.bar, axis=0)
        values = np.multiply(self.shares, self._prices(), out=self.size)
        nav = self.cash + np.einsum("ij->i", values)
        scale = np.divide(1, nav, out=np.zeros(lanes), where=np.abs(nav) > 1e-12)
        observations[:, -symbols - 1 : -1] = np.multiply(values, scale[:, None], out=values)
        observations[:, -1] = self.cash * scale
        return observations


def _worth(shares, price):
    return np.einsum("ij,j->i" if price.ndim == 1 else "ij,ij->i", shares, price)


def _count(events):
    if events.all() or not events.any():  # The usual cases, and much quicker than a sum by rows.
        return np.full(len(events), events[0].sum())
    return events.sum(axis=1)
