"""Staged code for long arrays. A kernel has each routine once, however often it is used."""
