"""Choosing a thread count by measuring it.

No fixed rule knows a user's task, the machine's caches or who else is on its cores, and a parallel
step waits for its slowest thread. So steps are timed in short rounds, and now and then a round
tries another count. Results do not depend on the count, so trying costs only time.
"""

import math

_ROUND_SECONDS = 0.002
_ROUND_STEPS = 3
_TOO_QUICK_TO_SHARE = 6e-6  # Waking threads takes about half of this.
_TRIAL_SHARE = 0.02  # Of all time, the most that failed trials may waste.
_FIRST_WAIT = 0.1  # Seconds. One slow round may be a stall, so longer waits are earned.
_MARGIN = 0.97
_MEMORY = 0.8  # The weight of earlier rounds in the chosen count's pace.


class Governor:
    """Call `record` with each step's duration, and run the next one on `threads`."""

    def __init__(self, most: int) -> None:
        self.threads = self.chosen = 1
        self.settled = most == 1
        """Whether steps are so short that one thread is best for good."""
        self._counts = sorted({min(2**n, most) for n in range(most.bit_length() + 1)})
        self._pace = dict.fromkeys(self._counts, math.inf)  # Seconds a step, as last measured.
        self._due = dict.fromkeys(self._counts, 0.0)  # When each may next be tried.
        self._longest_wait = dict.fromkeys(self._counts, _FIRST_WAIT)
        self._clock = 0.0  # Seconds spent stepping.
        self._steps, self._seconds = -1, 0.0

    def record(self, seconds: float) -> None:
        self._steps += 1
        if self._steps == 0:  # The first step after a change may compile, and moves the caches.
            return
        self._seconds += seconds
        if self._seconds >= _ROUND_SECONDS and self._steps >= _ROUND_STEPS:
            self._end_round()

    def _end_round(self) -> None:
        pace, spent = self._seconds / self._steps, self._seconds
        self._clock += spent
        tried, known = self.threads, self._pace[self.chosen]
        if tried == self.chosen:
            pace = min(pace, 2 * known)  # One stall, as after a pause, must not decide alone.
            self._pace[tried] = known * _MEMORY + pace * (1 - _MEMORY) if known < math.inf else pace
            self.settled = tried == 1 and pace < _TOO_QUICK_TO_SHARE
        else:
            self._pace[tried] = pace
            loser = tried
            if pace < _MARGIN * known:
                loser, self.chosen = self.chosen, tried
            waste = abs(pace - known) * (self._steps + 1)
            wait = min(max(waste / _TRIAL_SHARE, 10 * spent), self._longest_wait[loser])
            self._due[loser] = self._clock + wait
            self._longest_wait |= {self.chosen: _FIRST_WAIT, loser: max(8 * wait, _FIRST_WAIT)}
        self.threads = self._next_trial() or self.chosen
        self._steps, self._seconds = (0 if self.threads == tried else -1), 0.0

    def _next_trial(self) -> int | None:
        if self.settled:
            return None
        # When the chosen count has become slower than another once was, do not wait to try that.
        best = min(self._counts, key=self._pace.__getitem__)
        if self._pace[best] < _MARGIN * self._pace[self.chosen]:
            return best
        place = self._counts.index(self.chosen)
        neighbours = self._counts[place + 1 : place + 2] + self._counts[max(place - 1, 0) : place]
        return next((count for count in neighbours if self._due[count] <= self._clock), None)
