import re

import pytest

from tests import references
from tests.rig.samples import PLAIN_DBT
from tests.rig.tools import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {
    page.name: dict(found)
    for page in PAGES
    if (found := re.findall(r"^```\w+ (\S+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))
}


@pytest.mark.parametrize("path", references.PAGES, ids=lambda path: path.name)
def test_the_references_are_current(path):
    assert path.read_text() == references.PAGES[path](), "Run `make docs`."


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
