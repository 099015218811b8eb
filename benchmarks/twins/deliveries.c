/* tasks/deliveries.py, in plain C. */
#include "stream.h"

enum { STOPS = 16, ZONES = 4, NEAREST = 4, CAPACITY = 30, DEPOT = 0, LIMIT = INT32_MAX };
#define CHOICES STOPS
typedef struct {
    Stream stream;
    int steps, at, load, demand[STOPS], zone[STOPS];
    double places[STOPS][2];
} State;
typedef int64_t Action;
typedef float Observation[4 * NEAREST + ZONES + 3];

static double distance(const State *s, int stop) {
    double x = s->places[stop][0] - s->places[s->at][0], y = s->places[stop][1] - s->places[s->at][1];
    return sqrt(x * x + y * y);
}

static void reset(State *s) {
    s->steps = 0, s->at = DEPOT, s->load = CAPACITY;
    for (int n = 0; n < STOPS; n++) {
        s->places[n][0] = draw(&s->stream), s->places[n][1] = draw(&s->stream);
        s->zone[n] = (s->places[n][0] > 0.5) + 2 * (s->places[n][1] > 0.5);
    }
    for (int n = 0; n < STOPS; n++) s->demand[n] = 1 + (int)(9 * draw(&s->stream));
    s->demand[DEPOT] = 0;
}

static void mask(const State *s, bool *legal) {
    bool any = false;
    for (int n = 0; n < STOPS; n++) any |= legal[n] = (s->demand[n] > 0) & (s->demand[n] <= s->load);
    legal[DEPOT] = s->at != DEPOT || !any;
}

static bool step(State *s, Action action, double *reward) {
    *reward = -distance(s, action);
    s->at = action;
    s->load = action == DEPOT ? CAPACITY : s->load - s->demand[action];
    s->demand[action] = 0;
    int left = 0;
    for (int n = 0; n < STOPS; n++) left |= s->demand[n];
    return action == DEPOT && !left;
}

static void observe(const State *s, Observation out) {
    double away[STOPS], farthest = 0;
    int nearest[NEAREST + 1], count = 0, owed[ZONES] = {0};
    for (int n = 0; n < STOPS; n++) {
        if (!s->demand[n]) continue;
        away[n] = distance(s, n);
        owed[s->zone[n]] += s->demand[n];
        farthest = away[n] > farthest ? away[n] : farthest;
        int place = count;
        for (; place && away[nearest[place - 1]] > away[n]; place--) nearest[place] = nearest[place - 1];
        nearest[place] = n, count += count < NEAREST;
    }
    memset(out, 0, sizeof(Observation));
    for (int row = 0; row < count; row++) {
        int n = nearest[row];
        for (int axis = 0; axis < 2; axis++) out[4 * row + axis] = s->places[n][axis] - s->places[s->at][axis];
        out[4 * row + 2] = away[n], out[4 * row + 3] = (double)s->demand[n] / CAPACITY;
    }
    out += 4 * NEAREST;
    for (int zone = 0; zone < ZONES; zone++) *out++ = (double)owed[zone] / CAPACITY;
    out[0] = farthest, out[1] = distance(s, DEPOT), out[2] = (double)s->load / CAPACITY;
}

#include "lanes.h"
