"""Tasks for several agents."""
