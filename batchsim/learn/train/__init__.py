"""A training run, whatever its algorithm. loop.py is the place to start.

learner.py says what a run needs of an algorithm. plan.py turns the arguments into settings and
envs. state.py holds the state, and run.py is the user's view of it. Between updates, stopping.py
evaluates, logs.py reports and saving.py writes the checkpoint. sweeps/ makes many runs, and
experiments/ has what a caller may add to one.
"""
