/* NumPy's PCG64, so that a twin draws what its task draws. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct { unsigned __int128 state, increment; } Stream;

/* As `rng.random()`. */
static inline double draw(Stream *stream) {
    const unsigned __int128 factor = (unsigned __int128)2549297995355413924u << 64 | 4865540595714422341u;
    stream->state = stream->state * factor + stream->increment;
    uint64_t mixed = stream->state >> 64 ^ stream->state, turn = stream->state >> 122;
    return (int64_t)((mixed >> turn | mixed << (-turn & 63)) >> 11) * 0x1p-53;
}
