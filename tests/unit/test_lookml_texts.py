"""Whatever a project's texts hold, LookML's parser reads them as texts."""

import re

import lkml
import pytest

from dagship.engines.dbt import manifest as manifests
from dagship.writers import lookml
from tests.rig.samples import manifest, node

HOSTILE = [
    '"',
    "\\",
    '\\"',
    '\\\\"',
    "ends with a backslash \\",
    '" hidden: yes label: "',
    '\\" } dimension: extra { label: \\"',
    "two\nlines # ;; ] , }",
]


@pytest.fixture
def render(project):
    """The parsed view and model file of a model with one column, `id`, which has this `meta`."""

    def render(meta, *, description="", connection="warehouse"):
        columns = {"id": {"name": "id", "data_type": "int", "description": description, "meta": meta}}
        project.write(manifest(node("t", columns=columns, description=description)))
        content = lookml.render(manifests.load(project.root / "manifest.json", project.root), {}, connection)
        (view,) = lkml.load(content["views/shop/t.view.lkml"].decode())["views"]
        return view, lkml.load(content["shop.model.lkml"].decode())

    return render


def unescaped(text):
    """lkml's parser leaves a text's escapes in it."""
    return re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL)


@pytest.mark.parametrize("text", HOSTILE)
def test_a_text_cannot_end_its_quotes(render, text):
    shown = dict.fromkeys(["label", "group_label", "value_format"], text)
    meta = {"dimension": shown, "measures": {"total": {"type": "sum", "filters": [{"id": text}]}}}
    view, model = render(meta, description=text, connection=text)
    (dimension,) = view["dimensions"]
    assert dimension.keys() == {"name", "type", "sql", "description", *shown}
    texts = [dimension[key] for key in ("description", *shown)]
    texts += [view["measures"][0]["filters__all"][0][0]["id"], model["connection"], model["explores"][0]["description"]]
    assert set(map(unescaped, texts)) == {text}


def test_a_text_is_not_run_as_liquid(render):
    view, _ = render({}, description="{% endraw %}{{ secret }}")
    assert view["dimensions"][0]["description"] == "{% raw %}{% end raw %}{{ secret }}{% endraw %}"


@pytest.mark.parametrize("fields", [["name"], ["field"], ["field", "value"], ["label", "label"]])
def test_a_filter_may_be_on_a_field_that_is_called_like_a_keyword(render, fields):
    filters = [{field: "a, b"} for field in fields]
    view, _ = render({"measures": {"total": {"type": "sum", "filters": filters}}})
    assert view["measures"][0]["filters__all"] == [filters]
