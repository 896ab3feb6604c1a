"""For each edit of a live project, a review's verdict is that of plain `dbt build` on a copy of the live warehouse.

DAGSHIP_TEST_SEED draws another sample for `make test`.
"""

import json
import os
import random

import pytest

from dagship.engines.dbt import program
from tests.conftest import Folder
from tests.rig import tools
from tests.rig.differential.edits import EDITS
from tests.rig.differential.keys import NOT_EDITED, OF_DBT
from tests.rig.differential.live import REVIEW, DuckDb, Live, Postgres, python_with_dbt
from tests.rig.postgres import PASSWORD

SEED = os.environ.get("DAGSHIP_TEST_SEED", "1")
WAREHOUSES = ("duckdb", "postgres")
# `make test` has time for this many breaking edits on each warehouse, and as many harmless ones.
SAMPLE_SIZE = 2


@pytest.fixture(scope="module")
def python():
    with python_with_dbt() as warm:
        yield warm


@pytest.fixture(scope="module")
def already_live():
    return {}


@pytest.fixture
def shop(request, already_live, python, dbt, monkeypatch, capfd, tmp_path_factory):
    """The live environment on one warehouse, and its project."""
    name = request.param
    monkeypatch.setenv("WAREHOUSE_LOGIN", PASSWORD)
    monkeypatch.setattr(program, "python_of", lambda _: str(python))
    if name in already_live:
        live = already_live[name]
    else:
        root = tmp_path_factory.mktemp(name)
        warehouse = Postgres(request.getfixturevalue("postgres_port")) if name == "postgres" else DuckDb(root)
        live = Live(root, warehouse, python)
    monkeypatch.setenv("DAGSHIP_CACHE_DIR", str(live.cache))
    project = Folder(live.project_root, capfd)
    if name not in already_live:
        live.go_live(project)
        already_live[name] = live
    live.restore()
    return live, project


def cases():
    for warehouse in WAREHOUSES:
        edits = [edit for edit in EDITS if edit.only_on in (None, warehouse)]
        chance, sample = random.Random(f"{SEED} {warehouse}"), []
        for breaks in (True, False):
            sample += chance.sample([edit for edit in edits if edit.breaks == breaks], SAMPLE_SIZE)
        for edit in edits:
            marks = () if edit in sample else pytest.mark.full
            yield pytest.param(warehouse, edit, id=f"{warehouse}-{edit.name.replace(' ', '_')}", marks=marks)


@pytest.mark.parametrize(("shop", "edit"), list(cases()), indirect=["shop"])
def test_a_review_agrees_with_plain_dbt_and_changes_nothing_outside_itself(shop, edit):
    live, project = shop
    edit.apply(project)
    before = live.outside_the_review()
    commands = ("dry-run", "test") if edit.in_dry_run else ("test",)
    reviews = [project.run(command, *REVIEW, code=None) for command in commands]
    assert live.outside_the_review() == before

    live.warehouse.restore()
    judged = live.plain_build(*(("--vars", json.dumps(edit.vars)) if edit.vars else ()), env=edit.env)
    # Exit code 1 is a node that failed, and 2 a project that does not parse. A review has the same codes.
    for review in reviews:
        assert review.code == (edit.demanded_code or judged.returncode), review.text + judged.stdout
    assert edit.says in reviews[-1].text
    assert bool(judged.returncode) == edit.breaks, judged.stdout


def test_each_of_dbts_configs_and_properties_has_an_edit_or_a_reason(python):
    of_dbt = set(tools.run(python, "-c", OF_DBT).stdout.split())
    edited = {key for edit in EDITS for key in edit.keys.split()}
    excused = {key for keys in NOT_EDITED.values() for key in keys.split()}
    assert of_dbt - edited == excused
    assert all(sum(edit.only_on in (None, warehouse) for edit in EDITS) >= 60 for warehouse in WAREHOUSES)
