"""What the driver and the kernels that it runs agree on.

Each is a C function of five 64-bit words, (table, call, start, stop, phase), and gives one.
"""

# Ranges of lanes start at multiples of this, and each such granule has one fault record.
GRANULE = 16
# The most lanes stepped together, so that a step's passes over them stay in the processor's cache.
BLOCK = 256
# The most addresses that one call lists.
MAX_ADDRESSES = 1024
# What a kernel is asked to do. RESET takes its mask in `first`.
CHECK, STEP, RESET, RESET_ALL = range(4)
# What it answers.
OK, BAD_ACTION, FAULT = range(3)
