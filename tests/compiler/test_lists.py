"""Lists in the arena, whose slots are copied many at a time."""

from snippets import assert_agree

LISTS = "c = [k * 2 for k in range(i + 3)]; d = [(k, x) if k % 2 else None for k in range(i)]\n"
TOTAL = "\nreturn [-1 if v is None else v[1] if type(v) is tuple else v for v in r]"


def test_slices_repeats_and_extensions():
    bodies = [
        "r = c[1:] + c[::-1] + c[i::2] + c[5:1] + c[-2:]",
        "r = d[::-2] + c + d[1:]",
        "r = c * (i - 2) + [x, None] * i + [None] * 20 + [] * i",
        "r = [x] * 30 + [None] * 12; r += c; r.extend(r); r.extend((1.5, None))",
        "r = list(tuple(c)[1:] * 2); r.extend(d); c.clear()",
        "r = []; r.extend(c); r[0] = 7; r += c",
        "g = [[0]] * (i + 1); h = g[:] + g; h[-1].append(1); r = [len(v) for v in g]",
    ]
    assert_agree([LISTS + body + TOTAL for body in bodies])
