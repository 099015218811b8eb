"""Runs a rule's bytecode once: Python works out the constants, and the rest is emitted as code."""
