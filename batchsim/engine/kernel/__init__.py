"""The step for a block of lanes: checks, limits, stacks and autoreset."""
