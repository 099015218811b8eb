"""Dates, durations, `statistics`, queues and endless iterators give Python's results."""

# ruff: noqa: E501

import itertools
import sys

import pytest
from snippets import assert_agree

from batchsim.compiler.lib.python.standard import endless, real_generators
from batchsim.compiler.lib.registry import conversion_of

TOP = """
    import queue, statistics
    from datetime import date, datetime, time, timedelta
    START, STEP, OPENING = datetime(2023, 12, 30, 22), timedelta(minutes=30), time(9, 30)

    def bits(*numbers):
        return [(isinstance(n, int), hash(n) % 1000003) for n in numbers]

    def span(d):
        return d.days, d.seconds, d.microseconds % 1000, d.microseconds // 1000
"""
GROUPS = {
    "dates": [
        "t = START + timedelta(days=int(x * 40000), hours=y); return t.year, t.month, t.day, t.hour, t.minute, t.second, t.weekday(), t.timetuple().tm_yday, tuple(t.isocalendar())",
        "d = date(2022 + i, 2, 27) + timedelta(j, 5); return d.day, d.toordinal(), (d - date(2020, 1, 1)).days, d < START.date(), d == START, (d - STEP).day",
        "t = datetime(2024, 2 + i, 28 + j, minute=59).replace(hour=9); return t.time() >= OPENING, t > START, span(t - datetime.combine(date(2024, 1, 1), OPENING))",
        "return [span(d) for d in (timedelta(x, y, 0.5), STEP * x, i * STEP, STEP / y, STEP / 7, -STEP // (j + 7), timedelta(microseconds=2 * i + 1) * 0.5, timedelta(microseconds=i + 0.5), k[0] * STEP)]",
        "d = abs(timedelta(hours=x)); return bits(d.total_seconds(), d / STEP, d // STEP), bool(d % STEP), d < STEP, max(d, STEP).seconds",
        "t = datetime.strptime('2021-03-04', '%Y-%m-%d') + i * STEP; return t.strftime('%a %d %H:%M') == 'Thu 04 00:30', t.isoformat() == '2021-03-04T01:00:00'",
    ],
    "statistics": [
        "a = m.ravel().tolist()[i:]; return bits(statistics.mean(a), statistics.fmean(a), statistics.median(a), statistics.stdev(a), statistics.pvariance(a))",
        "a = k.tolist()[i:]; return bits(statistics.mean(a), statistics.variance(a), statistics.pstdev(a), statistics.median_low(a), statistics.mode(a)), statistics.mean(k)",
        "try: return statistics.mean([x] * i)\nexcept statistics.StatisticsError: return 9",
    ],
    "queues": [
        "q = (queue.Queue, queue.LifoQueue, queue.PriorityQueue)[i % 3](4)\nfor n in k[j:]:\n    if not q.full(): q.put(n)\n"
        "out = [q.qsize()]\ntry:\n    while True: out.append(q.get_nowait())\nexcept queue.Empty: return out",
        "return list(heapq.merge([1, i + 1.5], sorted(k[j:]), range(3))), list(heapq.merge([3, 1.0], [i, 0], key=int, reverse=True))",
    ],
    "endless": [
        "c = itertools.count(i, 2); a = next(c); return a, list(zip(k, c)), next(c)",
        "a = [1, 2, 3][:i]; c = itertools.cycle(a); b = next(c, 0); a.append(7); return b, list(itertools.islice(c, 9))",
    ],
}  # fmt: skip


@pytest.mark.parametrize("group", GROUPS)
def test_snippets(group):
    assert_agree(GROUPS[group], TOP, inputs=24)


@pytest.mark.parametrize("taken", range(8))
def test_real_iterators_are_converted_wherever_they_are(taken):
    sources = [[1, 2, 3], (4, 5), range(3), "abc", {7: 0, 8: 0}]
    counts = itertools.count(), itertools.count(-2, 3), itertools.count(0.5)
    for real in (*map(itertools.cycle, sources), *counts):
        list(itertools.islice(real, taken))
        conversion = conversion_of(type(real))
        attributes = conversion.attributes_of(real)
        expected = list(itertools.islice(real, 7))
        assert list(itertools.islice(conversion.remade(attributes), 7)) == expected
        endless.put_back(real, attributes)
        assert list(itertools.islice(real, 7)) == expected


def waves(start, *more, step=2):
    yield start
    for outer in range(3):
        for inner in iter(more):
            try:
                yield 12 // inner + outer + step
            except ZeroDivisionError:
                yield sys._getframe().f_lineno
    while True:
        start += step
        yield start


def test_a_real_generator_is_remade_wherever_it_is():
    expected = list(itertools.islice(waves(5, 1, 0, 3), 16))
    generator, found = waves(5, 1, 0, 3), []
    for _ in expected:
        if place := real_generators.suspension_of(generator):
            generator = real_generators.generator_at(place)
        found.append((next(generator), place is not None))
    assert [item for item, _ in found] == expected
    assert sum(was_remade for _, was_remade in found) == 13  # But not within `except`.
