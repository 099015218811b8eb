"""Single-robot order picking."""

from dataclasses import asdict, dataclass, replace
from enum import Enum, IntEnum, auto
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Command(IntEnum):
    NORTH = 0
    SOUTH = 1
    EAST = 2
    WEST = 3
    HANDLE = 4


class Status(Enum):
    OPEN = auto()
    PICKED = auto()


@dataclass(frozen=True, slots=True)
class Pos:
    x: int
    y: int


@dataclass
class Order:
    shelf: Pos
    due: int
    status: Status = Status.OPEN


@dataclass
class Metrics:
    shipped: int = 0
    expired: int = 0
    collisions: int = 0


class WarehouseEnv(gym.Env):
    SIZE = 4
    DOCK = Pos(0, 0)
    PILLARS = frozenset({Pos(1, 1), Pos(2, 3)})
    SHELVES = (Pos(0, 2), Pos(2, 0), Pos(3, 2))

    def __init__(self, shift_length: int = 160) -> None:
        self.shift_length = shift_length
        self.action_space = spaces.Discrete(len(Command))
        self.observation_space = spaces.Dict(
            {
                "robot": spaces.Dict(
                    {"xy": spaces.Box(0, 3, (2,), np.int64), "loaded": spaces.Discrete(2)}
                ),
                "open": spaces.MultiBinary(len(self.SHELVES)),
            }
        )
        self._load: Order | None = None
        self._orders: dict[str, Order] = {}
        self._serial = 0

    def _obs(self) -> dict[str, Any]:
        wanted = {o.shelf for o in self._orders.values() if o.status is Status.OPEN}
        obs = {
            "robot": {
                "xy": np.array([self._pos.x, self._pos.y]),
                "loaded": int(self._load is not None),
            },
            "open": np.array([s in wanted for s in self.SHELVES], dtype=np.int8),
        }
        assert self.observation_space.contains(obs), obs
        return obs

    def reset(self, *, seed: int | None = None, options: dict | None = None):
        super().reset(seed=seed)
        self._pos, self._load, self._tick = self.DOCK, None, 0
        self._orders.clear()
        self._metrics = Metrics()
        return self._obs(), asdict(self._metrics)

    def step(self, action: int):
        reward, target = -0.01, self._pos
        match Command(action):
            case Command.NORTH | Command.SOUTH as cmd:
                target = replace(target, y=target.y + (1 if cmd is Command.NORTH else -1))
            case Command.EAST:
                target = replace(target, x=target.x + 1)
            case Command.WEST:
                target = replace(target, x=target.x - 1)
            case Command.HANDLE if self._load is None:
                key = next((k for k, o in self._orders.items() if o.shelf == target), None)
                if key is not None:
                    self._load = self._orders.pop(key)
                    self._load.status = Status.PICKED
                    reward += 0.2
            case Command.HANDLE if target == self.DOCK:
                reward += 1.0 if self._tick <= self._load.due else 0.4
                self._metrics.shipped += 1
                self._load = None

        if target in self.PILLARS or not all(v in range(self.SIZE) for v in (target.x, target.y)):
            self._metrics.collisions += 1
        else:
            self._pos = target

        self._tick += 1
        for key, order in list(self._orders.items()):
            if order.due < self._tick:
                del self._orders[key]
                self._metrics.expired += 1
        if self.np_random.random() < 0.12:
            self._serial += 1
            shelf = self.SHELVES[self.np_random.integers(len(self.SHELVES))]
            self._orders[f"ORD-{self._serial:05d}"] = Order(shelf, due=self._tick + 40)
        return self._obs(), reward, False, self._tick >= self.shift_length, asdict(self._metrics)
