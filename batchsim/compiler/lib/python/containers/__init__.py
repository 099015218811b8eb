"""Python's containers. Most of this is plain Python, which the interpreter runs for a rule."""
