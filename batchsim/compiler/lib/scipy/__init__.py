"""SciPy's functions. `extensions` loads each module once its part of SciPy is imported."""
