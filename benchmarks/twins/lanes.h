/* Steps a twin's lanes one by one, with autoreset in the same step.
 *
 * The twin has defined State (with `stream` and `steps`), Action, Observation, LIMIT, `reset`,
 * `step` and `observe`; and if it has a mask, CHOICES and `mask`.
 */
typedef struct {
    Observation *observations, *finals;
    double *rewards;
    bool *terminated, *truncated, *masks;
} Results;

static State *states;
static int lanes;
static Results results;

static void show(int lane) {
    observe(states + lane, results.observations[lane]);
#ifdef CHOICES
    mask(states + lane, results.masks + lane * CHOICES);
#endif
}

void reset_lanes(int count, const Stream *streams, const Results *where) {
    lanes = count, results = *where, states = realloc(states, count * sizeof *states);
    for (int lane = 0; lane < lanes; lane++) {
        memcpy(&states[lane].stream, streams + lane, sizeof *streams);
        reset(states + lane), show(lane);
    }
}

void step_lanes(const Action *actions) {
    for (int lane = 0; lane < lanes; lane++) {
        State *state = states + lane;
        bool terminated = step(state, actions[lane], results.rewards + lane);
        bool truncated = ++state->steps >= LIMIT;
        results.terminated[lane] = terminated, results.truncated[lane] = truncated;
        show(lane);
        if (terminated || truncated) {
            memcpy(results.finals + lane, results.observations + lane, sizeof(Observation));
            reset(state), show(lane);
        }
    }
}
