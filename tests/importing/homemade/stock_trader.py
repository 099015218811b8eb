import gymnasium as gym
import numpy as np
import pandas as pd
from gymnasium import spaces

INITIAL_BALANCE = 10_000
FEE = 0.001


def load_data(days=400):
    rs = np.random.RandomState(42)
    df = pd.DataFrame({"Date": pd.bdate_range("2021-01-04", periods=days)})
    df["Close"] = 100 * np.exp(np.cumsum(rs.normal(0.0004, 0.015, days)))
    df["Open"] = df["Close"].shift(1)
    df["Return"] = df["Close"].pct_change()
    df["Trend"] = df["Close"] / df["Close"].rolling(10).mean() - 1
    return df.dropna().reset_index(drop=True)


class StockTradingEnv(gym.Env):
    """Buy, sell or hold a single stock"""

    metadata = {"render_modes": ["human"]}

    def __init__(self, df, window=5):
        super().__init__()
        self.df = df
        self.window = window
        self.action_space = spaces.Box(
            low=np.array([0, 0]), high=np.array([3, 1]), dtype=np.float32
        )
        self.observation_space = spaces.Box(
            -np.inf, np.inf, shape=(window + 1, 2), dtype=np.float32
        )

    def _next_observation(self):
        frame = self.df.iloc[self.day - self.window : self.day][["Return", "Trend"]].values
        return np.append(frame, [[self.balance / INITIAL_BALANCE, self.shares / 100]], axis=0)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.balance = INITIAL_BALANCE
        self.shares = 0
        self.net_worths = [INITIAL_BALANCE]
        self.trades = []
        self.day = np.random.randint(self.window, len(self.df) - 101)
        return self._next_observation(), {}

    def step(self, action):
        row = self.df.iloc[self.day]
        price = row["Open"]
        kind, amount = action[0], float(action[1])

        if kind < 1:
            n = int(self.balance / (price * (1 + FEE)) * amount)
        elif kind < 2:
            n = -int(self.shares * amount)
        else:
            n = 0
        if n != 0:
            self.balance -= n * price + abs(n * price) * FEE
            self.shares += n
            self.trades.append(
                {"day": self.day, "price": price, "type": "buy" if n > 0 else "sell"}
            )

        net_worth = self.balance + self.shares * self.df.loc[self.day, "Close"]
        reward = np.log(net_worth / self.net_worths[-1]) * 100
        self.net_worths.append(net_worth)
        self.day += 1

        drawdown = 1 - net_worth / max(self.net_worths)
        info = {
            "date": row["Date"].strftime("%Y-%m-%d"),
            "net_worth": net_worth,
            "trades": len(self.trades),
        }
        return self._next_observation(), reward, drawdown > 0.2, len(self.net_worths) > 100, info

    def render(self):
        import matplotlib.pyplot as plt

        plt.plot(self.net_worths)
        plt.title(f"Profit: ${self.net_worths[-1] - INITIAL_BALANCE:,.2f}")
        plt.show()
