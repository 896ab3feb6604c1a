import re

import pytest

from dagship.config import descriptions, schemas
from dagship.config.section import section_in
from tests import references
from tests.rig.samples import PLAIN_DBT
from tests.rig.tools import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples_in(page):
    """The text of each code block that names its file, by that name."""
    return dict(re.findall(r"^```\w+ (\S+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))


EXAMPLES = {page.name: examples_in(page) for page in PAGES if examples_in(page)}


@pytest.mark.parametrize("path", references.PAGES, ids=lambda path: path.name)
def test_the_references_are_current(path):
    assert path.read_text() == references.PAGES[path](), "Run `make docs`."


def undescribed_keys(model):
    described = descriptions.of(model)
    for name, field in model.model_fields.items():
        if not described.get(name):
            yield f"{model.__name__}.{name}"
        if inner := section_in(field.annotation):
            yield from undescribed_keys(inner)


@pytest.mark.parametrize("file", schemas.FILES)
def test_every_key_has_a_description(file):
    model, _ = schemas.FILES[file]
    assert list(undescribed_keys(model)) == [], "Write a docstring below each of these fields, and run `make docs`."


def test_editors_get_the_descriptions_of_nested_and_inherited_keys():
    model, _ = schemas.FILES["airflow"]
    entry = schemas.schema(model)["$defs"]["SelectedDag"]["properties"]
    assert "--select" in entry["select"]["description"]
    assert "cron" in entry["schedule"]["description"]


@pytest.mark.parametrize("page", EXAMPLES)
def test_a_pages_examples_make_a_valid_project(project, page):
    engine = {"dataform.md": {"workflow_settings.yaml": "dataformCoreVersion: 3.0.62"}, "yaml-dags.md": {}}.get(
        page, PLAIN_DBT | {"config/base/dbt.yml": "target: dev"}
    )
    project.write(engine | EXAMPLES[page])
    for env in {name.split("/")[1] for name in EXAMPLES[page] if name.startswith("config/")} - {"base"} or {"local"}:
        assert project.run("validate", "--env", env).err == ""


def test_every_link_leads_somewhere():
    def anchors(path):
        return {
            "",
            *(
                re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
                for title in re.findall("^#+ (.*)", path.read_text(), re.MULTILINE)
            ),
        }

    links = [
        (page.parent / name, anchor)
        for page in PAGES
        for name, anchor in re.findall(r"\]\(([\w./-]+)#?([\w-]*)\)", page.read_text())
    ]
    assert (
        len(links) > 20
        and [link for link in links if not link[0].exists() or (link[1] and link[1] not in anchors(link[0]))] == []
    )
