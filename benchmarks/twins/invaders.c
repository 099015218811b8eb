/* tasks/invaders.py, in plain C. */
#include "stream.h"

enum { SIZE = 10, ALIENS = 12, MOST_SHOTS = 3, MOST_BOMBS = 6, LIMIT = 500 };
enum { LEFT = 1, RIGHT, FIRE };
enum { CANNON, ALIEN, SHOT, BOMB, CHANNELS };
typedef struct { int x, y; } Cell;
typedef struct {
    Stream stream;
    int steps, x, heading, n_shots, n_bombs, timer;
    Cell aliens[ALIENS], shots[MOST_SHOTS], bombs[MOST_BOMBS];
    bool alive[ALIENS];
} State;
typedef int64_t Action;
typedef bool Observation[SIZE][SIZE][CHANNELS];

static void reset(State *s) {
    *s = (State){.stream = s->stream, .x = SIZE / 2, .heading = 1};
    for (int n = 0; n < ALIENS; n++) s->aliens[n] = (Cell){2 + n % 6, n / 6}, s->alive[n] = true;
}

static int move_shots(State *s, Action action) {
    int count = 0, kills = 0;
    for (int n = 0; n < s->n_shots; n++)
        if (s->shots[n].y > 0) s->shots[count++] = (Cell){s->shots[n].x, s->shots[n].y - 1};
    if (action == FIRE && count < MOST_SHOTS) s->shots[count++] = (Cell){s->x, SIZE - 2};
    s->n_shots = 0;
    for (int n = 0; n < count; n++) {
        Cell shot = s->shots[n];
        int hit = 0;
        while (hit < ALIENS && !(s->alive[hit] && s->aliens[hit].x == shot.x && s->aliens[hit].y == shot.y)) hit++;
        if (hit < ALIENS) s->alive[hit] = false, kills++;
        else s->shots[s->n_shots++] = shot;
    }
    return kills;
}

static void march(State *s) {
    bool turns = false;
    for (int n = 0; n < ALIENS; n++) turns |= s->alive[n] & ((unsigned)(s->aliens[n].x + s->heading) >= SIZE);
    for (int n = 0; n < ALIENS; n++) turns ? s->aliens[n].y++ : (s->aliens[n].x += s->heading);
    if (turns) s->heading = -s->heading;
}

static bool move_bombs(State *s, int living) {
    int count = 0;
    for (int n = 0; n < s->n_bombs; n++)
        if (s->bombs[n].y < SIZE - 1) s->bombs[count++] = (Cell){s->bombs[n].x, s->bombs[n].y + 1};
    if (draw(&s->stream) < 0.3 && count < MOST_BOMBS) {
        int n = 0;
        for (int left = draw(&s->stream) * living; (left -= s->alive[n]) >= 0;) n++;
        s->bombs[count++] = s->aliens[n];
    }
    s->n_bombs = count;
    bool is_hit = false;
    for (int n = 0; n < count; n++) is_hit |= s->bombs[n].x == s->x && s->bombs[n].y == SIZE - 1;
    return is_hit;
}

static bool step(State *s, Action action, double *reward) {
    s->x += (action == RIGHT && s->x < SIZE - 1) - (action == LEFT && s->x > 0);
    *reward = move_shots(s, action);
    int living = 0;
    for (int n = 0; n < ALIENS; n++) living += s->alive[n];
    if (!living) return true;
    if (++s->timer >= 2 + living / 4) s->timer = 0, march(s);
    bool is_lost = move_bombs(s, living);
    for (int n = 0; n < ALIENS; n++) is_lost |= s->alive[n] & (s->aliens[n].y >= SIZE - 1);
    return is_lost;
}

static void observe(const State *s, Observation out) {
    memset(out, 0, sizeof(Observation));
    out[SIZE - 1][s->x][CANNON] = true;
    for (int n = 0; n < ALIENS; n++)
        if (s->alive[n]) out[s->aliens[n].y][s->aliens[n].x][ALIEN] = true;
    for (int n = 0; n < s->n_shots; n++) out[s->shots[n].y][s->shots[n].x][SHOT] = true;
    for (int n = 0; n < s->n_bombs; n++) out[s->bombs[n].y][s->bombs[n].x][BOMB] = true;
}

#include "lanes.h"
