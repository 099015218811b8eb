"""Batched reinforcement-learning environments on the CPU."""
