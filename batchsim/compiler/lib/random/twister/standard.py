"""The stand-in for `random.Random`."""

import random

import numpy as np


class PythonGenerator:
    STANDS_FOR = random.Random

    def __init__(self, words: np.ndarray) -> None:
        self.words = words
