"""PPO: the update, runs and checkpoints."""
