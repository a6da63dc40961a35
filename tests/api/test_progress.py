import random
import re
from types import SimpleNamespace

from gradewell._api import progress as shown
from gradewell._engine.execution import Progress


def lines(monkeypatch, total, done_by_second):
    progress = Progress(total=total)
    gauge = shown._Gauge(progress)
    for second, done in enumerate(done_by_second):
        monkeypatch.setattr(shown, "time", SimpleNamespace(monotonic=lambda now=second: now))
        progress.done = done
        yield gauge.text()


def test_the_pace_of_a_slow_uneven_judge_is_shown_steadily(monkeypatch):
    draw = random.Random(0)
    done_by_second = [done for done in range(100) for _ in range(draw.randint(2, 38))]
    settled = list(lines(monkeypatch, 100, done_by_second))[600:]
    paces = [float(re.search(r"([\d.]+) s/row", line)[1]) for line in settled]
    assert 15 < min(paces) <= max(paces) < 25


def test_the_time_left_follows_a_change_of_pace(monkeypatch):
    done_by_second = [*range(0, 6000, 100), *range(6000, 6401, 10)]
    *_, last = lines(monkeypatch, 7000, done_by_second)
    assert last == "6,400/7,000 rows  10.0 rows/s  0:01:00 left  0 with errors"
