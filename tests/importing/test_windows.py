"""Envs that draw in pygame's window at every step."""

import pytest
from importing.envs import Walker, assert_equals_python

import batchsim

pygame = pytest.importorskip("pygame")


@pytest.fixture(autouse=True)
def _hidden_window(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    pygame.display.init(), pygame.font.init()
    yield
    pygame.display.quit()


class Shown(Walker):
    def __init__(self):
        super().__init__()
        self.window, self.spare = pygame.display.set_mode((20, 20)), pygame.Surface((4, 4))
        self.font, self.clock = pygame.font.Font(None, 8), pygame.time.Clock()

    def step(self, action):
        self.show()
        return super().step(action)

    def show(self):
        for event in pygame.event.get():
            if event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key):
                raise SystemExit
        self.window.fill("black")
        canvas = pygame.Surface((20, 20))
        for line in range(self.steps):
            text = self.font.render(f"{self.position[0]:.1f}", True, "white")
            place = text.get_rect(center=(5, line))
            place.x = 10 - text.get_width() // 2
            canvas.blit(text, place)
        if self.steps > 2:  # The draw moves the generator on.
            pygame.draw.circle(self.window, "red", (3, self.np_random.uniform(0, 9)), 2)
        self.window.blit(canvas, canvas.get_rect())
        pygame.display.flip()
        self.clock.tick()


def test_drawing_is_skipped_but_for_its_effects_on_the_env():
    assert_equals_python(Shown, lanes=3, steps=20)


class Copying(Shown):
    def render(self):
        return pygame.surfarray.array3d(self.window)


class Redrawing(Copying):
    def render(self):
        self.window.fill((self.steps, 0, 0))
        return super().render()


def test_render_must_draw_its_own_frame():
    copying, redrawing = (batchsim.make(x, render_mode="rgb_array") for x in (Copying, Redrawing))
    for env in (copying, redrawing):
        env.reset(seed=0)
        env.step([0])
    assert redrawing.render()[0][0, 0].tolist() == [1, 0, 0]
    with pytest.raises(ValueError, match="draw the whole frame in render"):
        copying.render()


class Dependent(Shown):
    def show(self):
        self.position[0] += self.clock.tick() / 1000
        if self.font.render("a", True, "red").get_width() == 3:
            self.bonus = 1
        if pygame.draw.circle(self.window, "red", (3, 3), 2):
            self.bonus = 2
        self.bonus = self.window.get_at((3, 3))[0]
        self.spare.fill("red")


def test_whatever_depends_on_drawing_is_refused():
    with pytest.raises(TypeError) as refusal:
        batchsim.make(Dependent)
    first = Dependent.show.__code__.co_firstlineno
    assert [x for x in (1, 2, 4, 6, 7) if f"line {first + x})" not in str(refusal.value)] == []


class Keeping(Shown):
    def show(self):
        self.label = self.font.render("a", True, "red")


class Timed(Shown):
    def show(self):
        for event in pygame.event.get():
            if event.type == pygame.QUIT:
                raise SystemExit
            self.bonus += event.type == pygame.USEREVENT


class Delegating(Shown):
    def show(self):
        for event in pygame.event.get():
            if event.type != pygame.QUIT:
                self.push(event)


class Viewing(Shown):
    def __init__(self):
        super().__init__()
        self.pixels = pygame.surfarray.pixels3d(self.window)

    def show(self):
        self.window.fill("black")


@pytest.mark.parametrize(
    ("build", "message"),
    [(Keeping, "label|draw"), (Timed, "no events"), (Delegating, "no events"), (Viewing, "views")],
)
def test_what_could_tell_that_nothing_is_drawn_is_refused(build, message):
    with pytest.raises(TypeError, match=message):
        batchsim.make(build)
