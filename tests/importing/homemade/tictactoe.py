import random

import gymnasium

WINS = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


def checkWinner(b):
    for i, j, k in WINS:
        if b[i] == b[j] == b[k] != " ":
            return b[i]
    if " " not in b:
        return "draw"


def emptySquares(b):
    return [i for i in range(9) if b[i] == " "]


class TicTacToe(gymnasium.Env):
    # state is a base 3 number that can index a Q table
    def __init__(self, difficulty="medium"):
        self.observation_space = gymnasium.spaces.Discrete(3**9)
        self.action_space = gymnasium.spaces.Discrete(9)
        self.difficulty = difficulty
        self.stats = {"X": 0, "O": 0, "draw": 0}
        self.gamesPlayed = 0

    def encode(self):
        return int("".join(str(" XO".index(c)) for c in self.board), 3)

    def computerMove(self):
        if self.difficulty != "easy" and random.random() < 0.8:
            for mark in ["O", "X"]:  # win first, otherwise block
                for sq in emptySquares(self.board):
                    test = self.board[:]
                    test[sq] = mark
                    if checkWinner(test) == mark:
                        return sq
        return random.choice(emptySquares(self.board))

    def reset(self, seed=None, options=None):
        self.board = [" "] * 9
        self.gamesPlayed += 1
        self.mistakes = 0
        if self.gamesPlayed % 2 == 0:  # take turns going first
            self.board[self.computerMove()] = "O"
        return self.encode(), {}

    def step(self, action):
        if self.board[action] != " ":
            self.mistakes += 1
            return (
                self.encode(),
                -2,
                False,
                self.mistakes > 5,
                {"error": "square %d is taken" % action},
            )
        self.board[action] = "X"
        winner = checkWinner(self.board)
        if not winner:
            self.board[self.computerMove()] = "O"
            winner = checkWinner(self.board)
        if winner:
            self.stats[winner] += 1
            return (
                self.encode(),
                {"X": 10, "O": -10, "draw": 1}[winner],
                True,
                False,
                {"winner": winner},
            )
        return self.encode(), 0, False, False, {}

    def render(self):
        print("\n-+-+-\n".join("|".join(self.board[i : i + 3]) for i in (0, 3, 6)))
