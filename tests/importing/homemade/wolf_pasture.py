import gymnasium as gym
import numpy as np

SIZE = 8
MOVES = [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)]


class Animal:
    layer = None

    def __init__(self, world, pos=None):
        self.world = world
        self.x, self.y = world.np_random.integers(0, SIZE, 2) if pos is None else pos
        self.alive = True

    def __sub__(self, other):
        return abs(self.x - other.x) + abs(self.y - other.y)

    def move(self, dx, dy):
        self.x = np.clip(self.x + dx, 0, SIZE - 1)
        self.y = np.clip(self.y + dy, 0, SIZE - 1)

    def update(self):
        self.move(*MOVES[self.world.np_random.integers(5)])


class Sheep(Animal):
    layer = 1

    def update(self):
        super().update()
        if self.world.np_random.random() < 0.02 and len(self.world.animals) < 10:
            self.world.animals.append(type(self)(self.world, (self.x, self.y)))


class Hare(Sheep):
    layer = 2

    def update(self):
        wolf = self.world.wolf
        if self - wolf <= 2:
            self.move(np.sign(self.x - wolf.x), np.sign(self.y - wolf.y))
        else:
            super().update()


class Wolf(Animal):
    layer = 0

    def __init__(self, world):
        super().__init__(world)
        self.energy = 30

    def hunt(self):
        prey = min((a for a in self.world.animals if a is not self), key=lambda a: a - self)
        if prey - self == 0:
            prey.alive = False
            self.energy += 12
            return prey


class PastureEnv(gym.Env):
    """You are the wolf."""

    def __init__(self):
        self.action_space = gym.spaces.Discrete(len(MOVES))
        self.observation_space = gym.spaces.Box(0, 255, (SIZE, SIZE, 3), np.uint8)
        self.reset()

    def image(self):
        img = np.zeros(self.observation_space.shape, np.uint8)
        for a in self.animals:
            img[a.y, a.x, a.layer] = 255
        return img

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.wolf = Wolf(self)
        self.animals = [self.wolf] + [cls(self) for cls in (Sheep, Sheep, Sheep, Hare, Hare)]
        self.age = 0
        return self.image(), {}

    def step(self, action):
        self.wolf.move(*MOVES[action])
        self.wolf.energy -= 1 if action else 0.5
        meal = self.wolf.hunt()
        self.animals = [a for a in self.animals if a.alive]
        for a in self.animals[1:]:
            a.update()
        self.age += 1
        info = {"ate": meal.__class__.__name__} if meal else {}
        done = self.wolf.energy <= 0 or len(self.animals) == 1
        return self.image(), meal.layer if meal else -0.01, done, self.age >= 200, info
