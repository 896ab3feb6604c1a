import os

import pytest
import yaml
from playwright.sync_api import sync_playwright

from tests.rig import tools
from tests.rig.samples import airbyte_files, from_manifest, node, source

HOSTILE = "</script><img src=x onerror=\"document.title='owned'\"> <!-- /*DATA*/ 'q' {{ x }} 数据\nline two"


@pytest.fixture
def open_page(project):
    chromium = tools.program("chromium")
    with sync_playwright() as driver:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        page = driver.chromium.launch(executable_path=chromium, args=quiet, env=dict(os.environ)).new_page(
            viewport={"width": 1400, "height": 800}
        )
        errors, requests = [], []
        page.on("pageerror", errors.append)
        page.on("request", lambda request: requests.append(request.url))

        def open_page():
            page.goto((project / "build/local/lineage.html").as_uri())
            return page

        yield open_page
        assert errors == [] and len(requests) == 1


def boxes(page):
    return {box.get_attribute("aria-label") for box in page.locator(".box").all()}


def test_every_kind_is_drawn_and_text_stays_text(project, open_page):
    project.write(airbyte_files("http://unused") | {"config/base/airflow.yml": "dag: {schedule: '@daily'}"})
    project.write(
        {
            "dags/export/csv.yml": yaml.safe_dump(
                {"operator": "a.B", "dependencies": ["dbt/b"], "sql": HOSTILE, "params": {HOSTILE: 1}}
            )
        }
    )
    raw = source("orders", meta={"dagship": {"airbyte": "sync"}})
    from_manifest(
        project,
        raw,
        node("a", "source.shop.raw.orders"),
        node("b", "a"),
        node("other"),
        arguments=["--mode", "lineage"],
    )
    page = open_page()
    assert boxes(page) == {"sync", "raw.orders", "a", "b", "other", "csv"} and page.locator(".edge").count() == 4
    page.get_by_label("csv").click()
    assert (
        page.locator("aside pre").text_content() == HOSTILE
        and page.locator("aside code").text_content() == "dags/export/csv.yml"
    )
    assert page.title().startswith("Lineage") and page.locator("img").count() == 0
    page.get_by_label("a", exact=True).click()
    page.get_by_role("button", name="Upstream").click()
    assert boxes(page) == {"sync", "raw.orders", "a"}
    page.get_by_role("button", name="Downstream").click()
    assert boxes(page) == {"a", "b", "csv"}


def test_a_large_graph_opens_on_its_folders_and_can_be_searched(project, open_page):
    nodes = [
        node(f"m{n}", *([f"m{n - 300}"] * (n >= 300)), folder=f"layer{n // 300}/area{n % 10}") for n in range(3000)
    ]
    from_manifest(project, *nodes, arguments=["--mode", "lineage"])
    page = open_page()
    assert boxes(page) == {f"layer{n}" for n in range(10)}
    page.get_by_label("layer3").click()
    assert boxes(page) == {"layer2", "layer4", *(f"area{n}" for n in range(10))}
    page.get_by_label("Search").fill("m1234")
    page.keyboard.press("Enter")
    assert page.locator("aside h2").text_content() == "m1234" and page.locator(".chosen").count() == 1
    page.get_by_role("button", name="DAGs").click()
    page.get_by_role("button", name="Both sides").click()
    assert len(boxes(page)) == 10
