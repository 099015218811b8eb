"""Stand-ins for pygame's geometry and its window."""
