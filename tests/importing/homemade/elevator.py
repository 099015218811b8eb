import logging

import gymnasium as gym
import numpy as np

logger = logging.getLogger(__name__)


class Passenger:
    next_id = 0

    def __init__(self, origin, destination, t):
        self.id = Passenger.next_id
        Passenger.next_id += 1
        self.origin = origin
        self.destination = destination
        self.arrived_at = t
        self.car = None


class Car:
    CAPACITY = 4

    def __init__(self, building):
        self.building = building
        self.floor = 0
        self.riders = []
        self.state = "idle"

    def command(self, cmd):
        self.state = ["idle", "up", "down", "open"][cmd]
        if self.state == "up":
            self.floor = min(self.floor + 1, self.building.n_floors - 1)
        elif self.state == "down":
            self.floor = max(self.floor - 1, 0)
        elif self.state == "open":
            return self.exchange()
        return 0

    def exchange(self):
        leaving = [p for p in self.riders if p.destination == self.floor]
        for p in leaving:
            self.riders.remove(p)
            self.building.journey_times.append(self.building.t - p.arrived_at)
            logger.debug("passenger %d delivered to %d", p.id, self.floor)
        queue = self.building.waiting[self.floor]
        while queue and len(self.riders) < self.CAPACITY:
            p = queue.pop(0)
            p.car = self
            self.riders.append(p)
        return len(leaving)


class ElevatorEnv(gym.Env):
    """Two-car group control with Poisson arrivals."""

    def __init__(self, n_floors=5, n_cars=2, rate=0.3):
        self.n_floors, self.n_cars, self.rate = n_floors, n_cars, rate
        self.action_space = gym.spaces.MultiDiscrete([4] * n_cars)
        size = n_floors + n_cars * (n_floors + 1)
        self.observation_space = gym.spaces.Box(0, np.inf, (size,), np.float32)
        self.cars = None
        self.waiting = None

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.cars = [Car(self) for _ in range(self.n_cars)]
        self.waiting = {f: [] for f in range(self.n_floors)}
        self.journey_times = []
        return self._obs(), {}

    def _obs(self):
        obs = [len(q) for q in self.waiting.values()]
        for car in self.cars:
            buttons = {p.destination for p in car.riders}
            obs.append(car.floor)
            obs.extend(f in buttons for f in range(self.n_floors))
        return np.asarray(obs, dtype=np.float32)

    def step(self, action):
        self.t += 1
        for _ in range(self.np_random.poisson(self.rate)):
            a, b = self.np_random.choice(self.n_floors, size=2, replace=False)
            self.waiting[a].append(Passenger(a, b, self.t))
        delivered = sum(car.command(cmd) for car, cmd in zip(self.cars, action))
        for f in self.waiting:  # these people take the stairs
            self.waiting[f] = [p for p in self.waiting[f] if self.t - p.arrived_at < 30]
        reward = 5 * delivered - 0.1 * sum(map(len, self.waiting.values()))
        info = {"delivered": delivered}
        if self.t == 150 and self.journey_times:
            info["mean_journey"] = np.mean(self.journey_times)
        return self._obs(), reward, False, self.t >= 150, info
