"""
Fed-batch bioreactor with Haldane kinetics

x = [X biomass g/L, S substrate g/L, P product g/L, V volume L]
"""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
from scipy.integrate import solve_ivp


def rhs(t, x, F, p):
    X, S, P, V = x
    S = max(S, 0.0)
    mu = p.mu_max * S / (p.Ks + S + S**2 / p.Ki)
    D = F / V
    return [(mu - D) * X, -mu * X / p.Yxs + D * (p.Sf - S), p.Ypx * mu * X - D * P, F]


class FedBatch(gym.Env):
    def __init__(self):
        self.par = SimpleNamespace(mu_max=0.25, Ks=1.0, Ki=20.0, Yxs=0.5, Ypx=0.2, Sf=30.0)
        self.Ts = 0.5  # sampling time [h]
        self.tf = 30  # batch time [h]
        self.Fmax = 0.12  # [L/h]
        self.Vmax = 3.0  # [L]
        self.scale = np.array([15, 30, 3, 3])
        self.action_space = gym.spaces.Box(-1, 1, (1,))
        self.observation_space = gym.spaces.Box(-1, 2, (5,))

    def measure(self):
        y = self.x / self.scale + 0.005 * np.random.randn(4)
        return np.r_[y, self.t / self.tf].astype("float32")

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.par.mu_max = np.random.normal(0.25, 0.02)  # plant-model mismatch
        self.x = [0.5, 5.0, 0.0, 1.0]
        self.t = 0
        self.u_old = 0
        self.X_hist = np.array([self.x])
        return self.measure(), {}

    def step(self, u):
        F = (np.clip(u[0], -1, 1) + 1) / 2 * self.Fmax
        sol = solve_ivp(
            rhs, [self.t, self.t + self.Ts], self.x, args=(float(F), self.par), rtol=1e-5
        )
        if not sol.success:
            raise RuntimeError("integration failed: " + sol.message)
        m0 = self.x[2] * self.x[3]
        self.x = sol.y[:, -1]
        self.t += self.Ts
        self.X_hist = np.vstack((self.X_hist, self.x))

        J = self.x[2] * self.x[3] - m0 - 2 * (F - self.u_old) ** 2
        self.u_old = F
        overflow = self.x[3] > self.Vmax
        if overflow:
            J -= 1
        return self.measure(), J, overflow or self.t >= self.tf, False, {"x": self.x, "F": F}
