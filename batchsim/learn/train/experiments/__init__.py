"""What a caller may add to a run: fields of `info`, a first policy, an opponent and schedules."""
