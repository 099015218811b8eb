"""SciPy's functions. Each module is loaded once the user's code has imported its part of SciPy."""

from batchsim.compiler.lib.extensions import when_imported

when_imported("scipy.integrate", "scipy.integration")
when_imported("scipy.interpolate", "scipy.interpolation")
when_imported("scipy.ndimage", "scipy.filters")
when_imported("scipy.signal", "scipy.convolution")
when_imported("scipy.spatial", "scipy.distances")
when_imported("scipy.special", "scipy.special")
