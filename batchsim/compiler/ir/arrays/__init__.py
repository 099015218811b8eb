"""Passes over the code for arrays that are too long, or too varied, to be unrolled."""
