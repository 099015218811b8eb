"""Sweeps over seeds and grids: their jobs, running those, and the trials that result."""

from batchsim.learn.ppo.sweeps.jobs import MAX_TRIALS, Job, jobs_of
from batchsim.learn.ppo.sweeps.running import Sweep, sweep
from batchsim.learn.ppo.sweeps.trials import Table, Trial, Trials

__all__ = ["MAX_TRIALS", "Job", "Sweep", "Table", "Trial", "Trials", "jobs_of", "sweep"]
