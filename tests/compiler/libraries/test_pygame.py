"""pygame's geometry in rules, held to pygame."""

import pytest
from snippets import assert_agree, task_of

import batchsim
from batchsim.compiler.lib.registry import conversion_of

pygame = pytest.importorskip("pygame")

TOP = """
from pygame import Rect, Vector2
WALL, UP = Rect(1, 0, 2, 3), Vector2(0, -1)

def boxes(g):
    return Rect(g[0, :4] - 1), Rect(g[1, :2], g[2, :2] + 1)

def shown(*shapes):
    return np.array(shapes)
"""


def test_rectangles():
    assert_agree(
        [
            """
            a, b = boxes(g)
            hits = a.colliderect(b), WALL.colliderect(SimpleNamespace(rect=b)), b.contains(a)
            return hits, b.collidepoint(x, y), a.collidelist([WALL, b]), a == b, bool(a), a[i]
            """,
            """
            a, b = boxes(g)
            return shown(a.move(x, y), a.inflate((i, -j)), a.clamp(b), a.union(b), b.clip(WALL))
            """,
            """
            a, b = boxes(g)
            before = a.center, a.bottomright, a.midleft, a.size, b.centerx, b.right
            a.center, b.midbottom, b.width = (3 * x, i), a.topright, j
            a.left -= y
            a.normalize(), b.move_ip(Vector2(x, y)), b.clamp_ip((0, 0, 4, 4))
            return before, shown(a, b)
            """,
        ],
        TOP,
        inputs=200,
    )


def test_vectors():
    assert_agree(
        [
            """
            a, b = Vector2(x, y), Vector2(k[:2])
            c = a
            c += UP * i - (1, 2)
            c.x /= 3
            others = 2 * b, b / 3, a // 0.5, (1, 1) - a, np.float64(2) * a
            return shown(a, -b, *others), a * b, b == UP
            """,
            """
            a, b = Vector2(x, y), Vector2(i, j)
            numbers = a.length(), a.distance_to(b), a.cross(b), a.angle_to(b), a.as_polar()
            turned = a.rotate(90 * i), a.rotate(x * 400), a.reflect(UP + a), a.lerp(b, j / 3)
            return numbers, shown(*turned, a.clamp_magnitude(0.5, 1), a.move_towards(b, y))
            """,
            "a = Vector2(i, j); a.normalize_ip(); a.scale_to_length(x); return tuple(a)  # raises",
        ],
        TOP,
        inputs=40,
    )


@pytest.mark.parametrize("change", ["WALL.x += 1", "WALL.move_ip(1, i)", "a = UP; a *= x"])
def test_a_constant_cannot_be_changed(change):
    with pytest.raises(TypeError, match="change a constant"):
        batchsim.make(task_of([f"{change}; return 0"], TOP)).reset()


def test_conversions_keep_everything():
    for real in (pygame.Rect(1, -2, 3, 4), pygame.Vector2(0.5, -3)):
        conversion = conversion_of(type(real))
        assert conversion.remade(conversion.attributes_of(real)) == real
