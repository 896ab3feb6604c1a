"""The guard's share of a review's CPU time. Both are taken in one run, so a busy machine slows both alike."""

import json
import os
import time

import pytest

from dagship.engines.dbt import session
from dagship.engines.dbt.session_questions import Questions
from tests.benchmarks import projects
from tests.rig import tools

# This goes into the guard's source in front of its first wrapper. It times each wrapper, less the method that it wraps.
STOPWATCH = """
import atexit, time
spent, untimed_around = [], around
atexit.register(lambda: print(json.dumps(spent), file=open(TIMES, "a"), flush=True))

def timed(function, sign):
    def call(*arguments, **options):
        started = time.thread_time()
        try:
            return function(*arguments, **options)
        finally:
            spent.append(sign * (time.thread_time() - started))
    return call

def around(owner, name):
    def replace(wrapper):
        untimed_around(owner, name)(timed(lambda original, *rest, **options: wrapper(timed(original, -1), *rest, **options), 1))
    return replace
"""


def with_long_queries(files, lines):
    columns = "".join(f"  , case when t.id > {n} then coalesce(t.id, 0) else 1 end as c{n}\n" for n in range(lines))
    return {
        name: f"select id from (select t.id\n{columns} from ({text}) t)" if name.endswith(".sql") else text
        for name, text in files.items()
    }


def cpu_seconds():
    """Of this process, and of all that it has started and seen end."""
    return sum(os.times()[:4])


@pytest.mark.parametrize("lines", [0, 200])
def bench_share_of_a_review(project, dbt, tmp_path, monkeypatch, capfd, lines):
    models, times, in_dagship = 100, tmp_path / "times", []
    before, first, rest = session._GUARD.read_text().partition("\n@around(")
    (tmp_path / "guard").write_text(before + STOPWATCH.replace("TIMES", repr(str(times))) + first + rest)
    monkeypatch.setattr(session, "_GUARD", tmp_path / "guard")
    serve, started_threads = Questions.serve, []

    def timed_serve(questions, channel):
        started_threads.append(channel)
        serve(questions, channel)
        in_dagship.append(time.thread_time())

    monkeypatch.setattr(Questions, "serve", timed_serve)
    project.write(with_long_queries(projects.layered_dbt(models), lines))
    started = cpu_seconds()
    ran = project.run("test", "--env", "dev", "--review", "1")
    tools.until(lambda: len(in_dagship) == len(started_threads), "the guard's threads")
    review = cpu_seconds() - started
    in_dbt = [seconds for line in times.read_text().splitlines() for seconds in json.loads(line)]
    assert f"PASS={3 * models} " in ran.out and len(in_dbt) > 3 * models
    guard = sum(in_dagship) + sum(in_dbt)
    with capfd.disabled():
        print(
            f"\nthe guard, {models} models of {lines + 3} lines: {sum(in_dagship):.2f} s in dagship and {sum(in_dbt):.2f} s"
            f" in dbt add {guard / (review - guard):.1%} to a review of {review - guard:.1f} s"
        )
