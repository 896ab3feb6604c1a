"""Load the DAG files in real Airflow, and compare them with the graph."""

from dagship.engines import airflow, process
from dagship.errors import CheckFailed, count
from dagship.stages import dags
from dagship.stages.project import Outcome, Project
from dagship.writers import verification


def run(project: Project, python: str | None = None) -> Outcome:
    built = dags.current(project)
    content = dags.write(built)
    python = process.require(python, "Give the path of a Python that has Airflow.") if python else None
    seen = airflow.load(python or airflow.installed_python(project.settings, content), content)
    CheckFailed.raise_all(verification.differences(seen, built.dags, content, project.root))
    if not seen["dags"]:
        raise CheckFailed("Airflow finds no DAG in the files")
    return Outcome(f"Airflow {seen['version']} loads {count(len(seen['dags']), 'DAG')}")
