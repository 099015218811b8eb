"""Helpers that know nothing of simulation: argument checks, files, locks, signals, drawing."""
