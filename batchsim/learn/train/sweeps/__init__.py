"""Sweeps over seeds and grids: their jobs, running those, and the trials that result."""

from batchsim.learn.train.sweeps.jobs import MAX_TRIALS, SweepJob, jobs_of
from batchsim.learn.train.sweeps.running import Sweep
from batchsim.learn.train.sweeps.trials import SweepTable, Trial, Trials

__all__ = ["MAX_TRIALS", "Sweep", "SweepJob", "SweepTable", "Trial", "Trials", "jobs_of"]
