# get the key, open the door, reach the goal. dont step in lava
import random

import gymnasium as gym
import numpy as np
from gymnasium import spaces

LEVEL = """
########
#S..#..#
#...D..#
#.L.#.G#
#...#L.#
########
"""

ACTIONS = {0: "up", 1: "down", 2: "left", 3: "right"}


class KeyDoorEnv(gym.Env):
    metadata = {"render_modes": ["human"]}

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode
        self.action_space = spaces.Discrete(4)
        self.observation_space = spaces.Box(low=0, high=10, shape=(6,), dtype=np.float32)
        self.grid = None
        self.player = None
        self.wins = 0
        self.reset()

    def find(self, ch):
        for r, row in enumerate(self.grid):
            for c, cell in enumerate(row):
                if cell == ch:
                    return (r, c)
        return None

    def reset(self, seed=None, options=None):
        self.grid = [list(line) for line in LEVEL.strip().split("\n")]
        self.player = list(self.find("S"))
        free = [(r, c) for r in range(1, 5) for c in range(1, 4) if self.grid[r][c] == "."]
        kr, kc = random.choice(free)
        self.grid[kr][kc] = "K"
        self.has_key = False
        self.steps = 0
        self.visited = set()
        return self.get_state(), {}

    def get_state(self):
        key = self.find("K")
        if key is None:
            key = (0, 0)
        return np.array(self.player + list(key) + [self.has_key, self.find("D") is None])

    def step(self, action):
        move = ACTIONS[int(action)]
        r, c = self.player
        if move == "up":
            r -= 1
        elif move == "down":
            r += 1
        elif move == "left":
            c -= 1
        elif move == "right":
            c += 1

        reward = -0.1
        done = False
        info = {}
        tile = self.grid[r][c]
        if tile == "#" or (tile == "D" and not self.has_key):
            reward = -1
            info["bumped"] = True
        else:
            self.player = [r, c]
            if tile in "KD":
                self.has_key = True
                self.grid[r][c] = "."
                reward = 5
            elif tile == "L":
                reward, done = -10, True
                info["result"] = "burned"
            elif tile == "G":
                reward, done = 20, True
                self.wins += 1
                info["result"] = "won"
                print("Reached the goal!! total wins:", self.wins)

        # exploration bonus
        if tuple(self.player) not in self.visited:
            self.visited.add(tuple(self.player))
            reward += 0.2

        self.steps += 1
        if self.render_mode == "human":
            self.render()
        return self.get_state(), reward, done, self.steps >= 120, info

    def render(self):
        for r, row in enumerate(self.grid):
            print("".join("@" if [r, c] == self.player else ch for c, ch in enumerate(row)))
