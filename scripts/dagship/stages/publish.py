"""The outward publications: a dbt package, DataHub and Looker."""

from dagship.errors import BadInput, DagshipError, Refused
from dagship.project import Project, publications, uncommitted
from dagship.stages.outcome import Outcome, skipped


def run(project: Project, only: str | None = None, *, allow_dirty: bool = False) -> Outcome:
    """One failure does not keep the others from being tried."""
    env = project.settings.env
    names = [name for name in publications.configured(project.settings) if only in (None, name)]
    if not names:
        return skipped(f"{only} is not configured for {env}" if only else f"no publication is configured for {env}")
    if project.is_rehearsal:
        return skipped("a rehearsal publishes nothing")
    project.refuse_unreviewed("publish")
    if not allow_dirty:
        Refused.raise_all(uncommitted.against_deploying(project))
    offered = project.plugin.publications if project.plugin else {}
    if not offered.keys() >= set(names):
        raise BadInput("only a dbt project can be published", fix="Remove publish.yml, datahub.yml and bi.yml.")
    done, failures = [], []
    for name in names:
        try:
            done.append(offered[name](project))
        except DagshipError as error:
            failures.append(error)
    if failures:
        problems = []
        for failure in failures:
            problems += failure.problems
        # The first failure decides the exit code.
        type(failures[0]).raise_all(problems)
    return Outcome("; ".join(done))
