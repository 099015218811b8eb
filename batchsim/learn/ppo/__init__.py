"""PPO. training.py is the place to start: it goes from `train_ppo`'s arguments to its result.

plan.py sorts the arguments, learner.py learns from a rollout, and run.py holds the state. Between
updates, stopping.py evaluates, logs.py reports and saving.py writes the checkpoint.
"""
