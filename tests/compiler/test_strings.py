"""Strings that depend on the lane: those from a small set, and those built as the code runs."""

import pytest
from snippets import assert_agree, task_of

import batchsim

TOP = """
WORDS = ["go_left", "Stop", "", "a b  c", "10", "turn_right_now"]
NEXT = {"red": "green", "green": "amber", "amber": "red"}
INDEX = {f"id{n}": n for n in range(0, 60, 2)}
Point = namedtuple("Point", "x y")
def codes(text):
    return [ord(character) for character in text]
def word(x):
    return WORDS[int(abs(x) * 1000) % 6]
def built(x):
    return word(x) + str(int(x * 50))

@dataclass
class Order:
    number: int
    tags: list

class Card:
    def __init__(self, rank):
        self.rank = rank

    def __str__(self):
        return f"{self.rank} of hearts"
"""
FEW = [
    "codes(word(x).upper()), word(x).endswith('t'), word(x) < word(y), word(x).count(word(y)[:1])",
    "[len(part) for part in word(x).split('_')], 'o' in word(x), word(y) in word(x)",
    "codes(f'pick {word(x)} {word(y):>9}|{i > 1}'), codes('{}-{a}'.format(word(x), a=word(y)))",
    "int(word(x)), word(y)[i] == 'o'  # raises",
    "rng.choice(['a', 'bc']) == 'a', len(rng.choice(WORDS)), codes('-'.join((word(x), word(y))))",
    """
    light, seen = "red", 0
    for _ in range(i * 2 + j):
        light = NEXT[light]
        seen += light == "amber"
    return seen, list(NEXT).index(light)
    """,
    """
    board = [list("..#."), list("#...")]
    board[i % 2][j] = "X" if x > 0 else "O"
    return [[" .#XO".index(cell) for cell in row] for row in board], "X" in board[0]
    """,
]
BUILT = [
    "codes(f'{int(x * 99)}|{i - 2:04d}|{k[0]:>3}|{j * 7:#<5x}|{j:+}|{i:^4b}|{built(x):*^12}')",
    "codes('%d/%3s/%-3d/%03d%%' % (x * 9, word(y), i, j - 2)), codes(bin(i - 2) + hex(j * 99))",
    "codes('%04x %X %+o' % (k[0] * 99, i * 5 - 12, j * 9))",
    "built(x) == built(y), built(x) < built(y), f'{i}' == str(j), f'{i + 9}' == word(x)",
    "INDEX.get(f'id{i * 4 + j}', -1), str(i) in ('1', 2, '3'), str(i) in built(x)",
    "int(str(int(x * 1e9))), int(f' {i}_{j} '), int(f'{i % 2}1{j % 2}', 2), int(f'-0x{j}f', 16)",
    "int(built(x))  # raises",
    "float(f'{x:.2f}'), float('%.1f' % y), float(str(i)), codes(np.binary_repr(i - 2, 4))",
    "codes(built(x).title()), codes(built(x).rsplit('_', 1)[0]), codes(f'{k[0]!r}{i!s:3}')",
    "k[:i].tobytes() == k[:j].tobytes(), len((u > 0).tobytes()), (k > 9).tobytes() == bytes(5)",
    "len({(g.T[n % 2] * i).tobytes() for n in range(j + 9)})",
    "chr(97 + i) in 'ac', chr(65 + j).lower() == 'b', chr(47 + i).isdigit(), ord(chr(i + 900))",
    "codes(built(x)[i:-1]), codes(built(x)[::-2]), codes('abcdef'[i:j + 2]), ord(built(x)[-1])",
    "built(x).find('t', i), built(x).rfind('t'), built(x).count('t')",
    "built(x).endswith(('1', '5')), built(y).startswith('go'), codes(str(i - 1).zfill(3))",
    "[codes(part) for part in built(x).split('_')], len(built(y).split())",
    "codes(built(x).upper().replace('_', '::').strip('G-').center(12, '.'))",
    "codes('ab' * i + str(j) * 2), codes(','.join(str(n) for n in range(i + j)))",
    "codes(f'{(i, j)} {[word(x)] * i} {Point(i, 2)} {Order(j, [i])} {Card(i)}')",
    """
    text = ""
    for n in range(i + j):
        text += "a" if n % 2 else "bc"
    return codes(text), bool(text)
    """,
    """
    text = ""
    while len(text) < 3 * i:
        text = f"{text}{len(text)},"
    return codes(text)
    """,
    """
    orders = {}
    for n in range(i + 2):
        orders[f"order_{n * j}"] = n
    return len(orders), orders.get("order_2", -1), [codes(key) for key in orders]
    """,
    """
    items = [7, True, False] * 50
    items[i] = j
    return codes(str(items)[:20])
    """,
    """
    items = [i]
    text = f"{items}"
    items.append(j)
    return codes(text)
    """,
    """
    log = []
    for n in range(i):
        log.append(f"{n}: {x:.2f} at {u}")
    return len(log)
    """,
]


def test_strings_from_a_small_set_agree():
    assert_agree(FEW, TOP, inputs=12)


def test_built_strings_agree():
    assert_agree(BUILT, TOP, inputs=12)


def test_the_digits_of_a_float_are_not_guessed():
    with pytest.raises(TypeError, match="can be kept, but not looked at"):
        batchsim.make(task_of(["len(f'{x:.2f}')"])).reset()
