"""The stand-in for `np.random.RandomState`."""

import numpy as np


class LegacyGenerator:
    STANDS_FOR = np.random.RandomState

    def __init__(self, words: np.ndarray) -> None:
        self.words = words
