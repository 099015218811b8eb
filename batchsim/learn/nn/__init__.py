"""The built-in policy's networks."""
