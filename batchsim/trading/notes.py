"""The dates that a policy was trained on, so that nobody takes a result there for a fair one."""

import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from batchsim.engine.notes import PolicyNotes

_OF_THE_RUN = "dates_of_the_run"


class TradedDates(PolicyNotes):
    """`dates` are the first and the last that an env trades on, or None if its bars have none."""

    def __init__(self, dates: tuple[np.datetime64, ...] | None) -> None:
        self._dates = dates or ()

    def to_store(self, held_back: Self | None) -> dict[str, Any]:
        """Held-back bars count as trained on, since the policy was chosen by them."""
        dates = self._dates + (held_back._dates if held_back else ())
        return {"dates": [str(min(dates)), str(max(dates))]} if dates else {}

    def inherit(self, stored: Mapping[str, Any], new: dict[str, Any]) -> dict[str, Any]:
        """The dates span those of every run that has shaped the weights."""
        both = [*(trained_dates(stored) or ()), *(own := trained_dates(new) or ())]
        if not both or (min(both), max(both)) == own:
            return new
        return {"dates": [str(min(both)), str(max(both))], _OF_THE_RUN: new.get("dates")}

    def check_resume(self, stored: Mapping[str, Any], new: Mapping[str, Any]) -> None:
        before, now = dates_of_the_run(stored), trained_dates(new)
        if before and now and before != now:
            raise ValueError(
                f"the training window is {now[0]} to {now[1]}, and the run to resume was trained "
                f"on {before[0]} to {before[1]}: keep its prices and its split, or start a new run"
            )

    def check_evaluation(self, stored: Mapping[str, Any]) -> None:
        if self._dates and (trained := trained_dates(stored)):
            starts, ends = np.array([trained, self._dates], "datetime64").T
            start, end = starts.max(), ends.min()
            if start <= end:
                warnings.warn(
                    f"this policy was trained on {trained[0]} to {trained[1]}, so the result "
                    f"from {start} to {end} is in sample",
                    stacklevel=3,
                )


def dates_of_the_run(notes: Mapping[str, Any]) -> tuple[np.datetime64, np.datetime64] | None:
    """`trained_dates`, without those of a policy that the run started from."""
    return trained_dates({"dates": notes.get(_OF_THE_RUN, notes.get("dates"))})


def trained_dates(notes: Mapping[str, Any]) -> tuple[np.datetime64, np.datetime64] | None:
    """The first and last date in a policy's notes, which may come from a damaged file."""
    if (dates := notes.get("dates")) is None:
        return None
    try:
        first, last = (np.datetime64(str(date)) for date in dates)
    except (TypeError, ValueError):
        raise ValueError(f"the policy is damaged: its dates are {dates!r:.80}") from None
    return first, last
