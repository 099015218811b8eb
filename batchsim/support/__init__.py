"""Plumbing with no simulation in it: argument checks, files, extras and machine facts."""
