"""The tables of NumPy's ziggurat samplers, which Numba also ships."""

from numba.np.random import _constants as tables

# For each of 256 layers: the draws below which it accepts at once, its width, and its density.
NORMAL = tables.ki_double, tables.wi_double, tables.fi_double
NORMAL_32 = tables.ki_float, tables.wi_float, tables.fi_float
EXPONENTIAL = tables.ke_double, tables.we_double, tables.fe_double
EXPONENTIAL_32 = tables.ke_float, tables.we_float, tables.fe_float

# Where the tail begins.
NORMAL_TAIL, NORMAL_TAIL_INVERSE = tables.ziggurat_nor_r, tables.ziggurat_nor_inv_r
EXPONENTIAL_TAIL = tables.ziggurat_exp_r
