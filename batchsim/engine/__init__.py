"""Running many copies of a task side by side. Each copy is a lane.

`task` is what a task's author writes to, and `reserved`, `rules` and `declarations` read and check
what was written. `env` is Gymnasium's interface to the lanes, and `stepper` does the work behind
it. storage/ holds the lanes' arrays, and kernel/ the loop that steps them.
"""
