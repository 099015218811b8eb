"""Pictures of the built-in tasks, drawn with NumPy alone: no display, no graphics library."""
