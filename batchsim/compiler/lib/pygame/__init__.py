"""Stand-ins for pygame's geometry."""
