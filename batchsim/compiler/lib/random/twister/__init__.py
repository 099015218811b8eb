"""The two generators that draw from a Mersenne Twister: NumPy's RandomState and Python's Random."""
