/* tasks/power_flow.py, in plain C. */
#include "stream.h"

enum { BUSES = 4, LOADS = 3, UNKNOWNS = 2 * LOADS, LIMIT = 96 };
typedef struct {
    Stream stream;
    int steps;
    double size[BUSES], angle[BUSES], load[LOADS];
} State;
typedef float Action[LOADS], Observation[3 * LOADS];

static const struct { int a, b; double resistance, reactance; } LINES[] = {
    {0, 1, 0.02, 0.06}, {1, 2, 0.04, 0.10}, {2, 3, 0.03, 0.09}, {0, 3, 0.06, 0.18}};
static const double USUAL_LOAD[] = {0.6, 0.4, 0.5};

static void reset(State *s) {
    *s = (State){.stream = s->stream, .size = {1, 1, 1, 1}};
    for (int n = 0; n < LOADS; n++) s->load[n] = USUAL_LOAD[n] * (0.5 + draw(&s->stream));
}

/* Gaussian elimination with partial pivoting. The last column is the right side, then the answer. */
static void eliminate(double m[UNKNOWNS][UNKNOWNS + 1]) {
    for (int k = 0; k < UNKNOWNS; k++) {
        int pivot = k;
        for (int row = k + 1; row < UNKNOWNS; row++)
            if (fabs(m[row][k]) > fabs(m[pivot][k])) pivot = row;
        for (int column = k; pivot != k && column <= UNKNOWNS; column++) {
            double held = m[k][column];
            m[k][column] = m[pivot][column], m[pivot][column] = held;
        }
        for (int row = k + 1; row < UNKNOWNS; row++) {
            double factor = m[row][k] / m[k][k];
            for (int column = k + 1; column <= UNKNOWNS; column++) m[row][column] -= factor * m[k][column];
        }
    }
    for (int row = UNKNOWNS - 1; row >= 0; row--) {
        for (int k = row + 1; k < UNKNOWNS; k++) m[row][UNKNOWNS] -= m[row][k] * m[k][UNKNOWNS];
        m[row][UNKNOWNS] /= m[row][row];
    }
}

/* It takes one sine and cosine for each line, where the task takes them for each pair of buses. */
static bool solve(State *s, const double *wanted, double *lost) {
    for (int round = 0; round < 10; round++) {
        double active[BUSES][BUSES] = {0}, reactive[BUSES][BUSES] = {0}, p[BUSES] = {0}, q[BUSES] = {0};
        for (size_t n = 0; n < sizeof LINES / sizeof *LINES; n++) {
            int a = LINES[n].a, b = LINES[n].b;
            double r = LINES[n].resistance, x = LINES[n].reactance;
            double g = -r / (r * r + x * x), h = x / (r * r + x * x);
            double sizes = s->size[a] * s->size[b], between = s->angle[a] - s->angle[b];
            double c = sizes * cos(between), d = sizes * sin(between);
            active[a][b] = g * c + h * d, reactive[a][b] = g * d - h * c;
            active[b][a] = g * c - h * d, reactive[b][a] = -g * d - h * c;
            active[a][a] -= g * s->size[a] * s->size[a], reactive[a][a] += h * s->size[a] * s->size[a];
            active[b][b] -= g * s->size[b] * s->size[b], reactive[b][b] += h * s->size[b] * s->size[b];
        }
        for (int a = 0; a < BUSES; a++)
            for (int b = 0; b < BUSES; b++) p[a] += active[a][b], q[a] += reactive[a][b];
        double m[UNKNOWNS][UNKNOWNS + 1];
        bool is_solved = true;
        for (int n = 0; n < UNKNOWNS; n++) {
            m[n][UNKNOWNS] = wanted[n] - (n < LOADS ? p[1 + n] : q[1 + n - LOADS]);
            is_solved &= fabs(m[n][UNKNOWNS]) < 1e-9;
        }
        if (is_solved) return *lost = p[0] + p[1] + p[2] + p[3], true;
        for (int a = 0; a < LOADS; a++)
            for (int b = 0; b < LOADS; b++) {
                double own_p = a == b ? p[a + 1] : 0, own_q = a == b ? q[a + 1] : 0;
                double sent_p = active[a + 1][b + 1], sent_q = reactive[a + 1][b + 1];
                m[a][b] = sent_q - own_q, m[a][LOADS + b] = sent_p + own_p;
                m[LOADS + a][b] = own_p - sent_p, m[LOADS + a][LOADS + b] = sent_q + own_q;
            }
        eliminate(m);
        for (int n = 0; n < LOADS; n++) s->angle[n + 1] += m[n][UNKNOWNS], s->size[n + 1] *= 1 + m[LOADS + n][UNKNOWNS];
    }
    return false;
}

static bool step(State *s, const Action action, double *reward) {
    double wanted[UNKNOWNS], lost, worst = 0;
    for (int n = 0; n < LOADS; n++) {
        s->load[n] += 0.1 * (USUAL_LOAD[n] - s->load[n]) + 0.2 * (draw(&s->stream) - 0.5);
        float support = 0.5f * (action[n] < -1 ? -1 : action[n] > 1 ? 1 : action[n]);
        wanted[n] = -s->load[n], wanted[LOADS + n] = support - 0.4 * s->load[n];
    }
    if (!solve(s, wanted, &lost)) return *reward = -100, true;
    for (int n = 0; n < BUSES; n++) worst = fabs(s->size[n] - 1) > worst ? fabs(s->size[n] - 1) : worst;
    return *reward = -lost - 10 * worst, false;
}

static void observe(const State *s, Observation out) {
    for (int n = 0; n < LOADS; n++) out[n] = s->size[n + 1], out[LOADS + n] = s->angle[n + 1], out[2 * LOADS + n] = s->load[n];
}

#include "lanes.h"
