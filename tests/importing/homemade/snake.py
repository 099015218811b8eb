import random
from collections import deque, namedtuple
from enum import Enum

import gymnasium as gym
import numpy as np
from gymnasium import spaces

Point = namedtuple("Point", "x, y")
TILE = 20


class Heading(Enum):
    EAST = (1, 0)
    SOUTH = (0, 1)
    WEST = (-1, 0)
    NORTH = (0, -1)


class SnekEnv(gym.Env):
    metadata = {"render_modes": ["human"], "render_fps": 10}

    def __init__(self, w=160, h=160, render_mode=None):
        self.w = w
        self.h = h
        self.render_mode = render_mode
        self.action_space = spaces.Discrete(3)  # left, straight, right
        self.observation_space = spaces.Box(-1, 1, (11,), np.float32)
        self.screen = None
        self.highscore = 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.heading = Heading.EAST
        self.snake = deque(Point(self.w / 2 - i * TILE, self.h / 2) for i in range(3))
        self.last_moves = deque([-1] * 4, maxlen=4)
        self.score = 0
        self.hunger = 0
        self.new_apple()
        return self.obs(), {}

    def new_apple(self):
        self.apple = Point(random.randrange(0, self.w, TILE), random.randrange(0, self.h, TILE))
        if self.apple in self.snake:
            self.new_apple()

    def turned(self, turn):
        order = list(Heading)
        return order[(order.index(self.heading) + turn) % 4]

    def ahead(self, heading):
        dx, dy = heading.value
        return Point(self.snake[0].x + dx * TILE, self.snake[0].y + dy * TILE)

    def deadly(self, p):
        return not (0 <= p.x < self.w and 0 <= p.y < self.h) or p in list(self.snake)[:-1]

    def obs(self):
        head = self.snake[0]
        danger = [self.deadly(self.ahead(self.turned(t))) for t in (-1, 0, 1)]
        food = [np.sign(self.apple.x - head.x), np.sign(self.apple.y - head.y)]
        return np.array([*danger, *food, *self.heading.value, *self.last_moves], dtype=np.float32)

    def step(self, action):
        self.last_moves.append(action - 1)
        self.heading = self.turned(action - 1)
        head = self.ahead(self.heading)
        if self.deadly(head):
            self.highscore = max(self.highscore, self.score)
            return self.obs(), -10, True, False, {"score": self.score, "highscore": self.highscore}
        self.snake.appendleft(head)
        self.hunger += 1
        if head == self.apple:
            self.score += 1
            self.hunger = 0
            reward = 10
            self.new_apple()
        else:
            self.snake.pop()
            reward = -np.linalg.norm(np.array(head) - np.array(self.apple)) / 1000
        if self.render_mode == "human":
            self.render()
        return self.obs(), reward, False, self.hunger > 20 * len(self.snake), {"score": self.score}

    def render(self):
        import pygame

        if self.screen is None:
            pygame.init()
            self.screen = pygame.display.set_mode((self.w, self.h))
        self.screen.fill("black")
        for p in self.snake:
            pygame.draw.rect(self.screen, "green", (*p, TILE, TILE))
        pygame.draw.rect(self.screen, "red", (*self.apple, TILE, TILE))
        pygame.display.flip()
