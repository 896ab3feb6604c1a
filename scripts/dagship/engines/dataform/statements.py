"""The guard's judgement of a Dataform action. The CLI sends compiled SQL as it is, so all is judged before any is sent."""

from collections.abc import Iterable, Iterator

from dagship.engines.dataform.graph import Action, Compiled
from dagship.engines.guard.judge import Guard, Judge, Refusal, matches
from dagship.engines.review import Review
from dagship.errors import Problem, Refused

_FIX = "Write to ${self()} or to a ${ref()}, or list the statement under review_allow in dataform.yml."


def require_harmless(review: Review, graph: Compiled, actions: Iterable[Action], allowed: Iterable[str]) -> None:
    """Refuse `actions` and the unit tests of `graph` unless each of their statements reads, or writes inside the review."""
    projects = frozenset(action.target.database.lower() for action in graph.actions.values() if action.runs)
    # An action that names no project is built in that of the credentials, which is not known here.
    guard = Guard((review,), databases=None if "" in projects else projects, allowed=tuple(allowed))
    problems: list[Problem] = []
    for action in actions:
        try:
            _judge_action(action, guard)
        except Refusal as refusal:
            problems.append(refusal.problem(action.target.name, graph.where(action), _FIX))
    for test in graph.tests:
        try:
            _judge([[test.test_query], [test.expected_output_query]], guard)
        except Refusal as refusal:
            problems.append(refusal.problem(test.name, graph.where(test), "A unit test may only read."))
    Refused.raise_all(problems)


def _judge_action(action: Action, guard: Guard) -> None:
    # There is no SQL to list under review_allow, so this text stands for it.
    placeholder = f"jit {action.target.name}"
    if action.jit_code and not matches(placeholder, guard.allowed):
        raise Refusal("makes its SQL only while it runs, so dagship cannot tell its effect", placeholder)
    _judge(_jobs(action), guard)


def _judge(jobs: Iterable[list[str]], guard: Guard) -> None:
    judge = Judge("bigquery")
    for number, job in enumerate(jobs):
        for sql in job:
            # A temporary table lasts only as long as its job.
            judge.check(sql, guard, connection=str(number))


def _jobs(action: Action) -> Iterator[list[str]]:
    """The SQL of each job that the action can start."""
    for query in action.queries:
        yield [query]
    for branch in (action.full_branch, action.incremental_branch):
        if branch is None:
            continue
        # These follow Dataform's own CREATE, INSERT or MERGE, so only a second statement in one of them can write.
        inserted = [f"select {sql}" for sql in (branch.query, *action.unique_key, *_options(action))]
        yield [*branch.pre_ops, *inserted, *branch.post_ops]


def _options(action: Action) -> Iterator[str]:
    """The BigQuery options that the CLI writes into its statements as they are."""
    options = action.bigquery
    yield options.get("partitionBy", "")
    yield options.get("updatePartitionFilter", "")
    yield from options.get("clusterBy", ())
    yield from options.get("incrementalPredicates", ())
    yield from options.get("additionalOptions", {}).values()
