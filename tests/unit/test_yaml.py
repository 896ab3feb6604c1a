import json
import os

import pytest

from dagship.config import yaml_file
from dagship.config.tree import free
from dagship.errors import BadInput
from tests.rig import tools

CLEAN = "owner: Zoë 数据\ndag:\n  schedule: '5 2 * * *'\n  tags: [a, b]\ntext: |\n  one\n  two\n"


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "file.yml").write_bytes(content.encode() if isinstance(content, str) else content)
        return yaml_file.load(tmp_path / "file.yml")

    return load


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        f"---\n{CLEAN}...\n",
        f"---\n{CLEAN}---\n",
        CLEAN.replace("dag:", "dag:   ").replace("b]", "b]  "),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, saved):
    assert load(saved) == load(CLEAN)
    assert load(saved)["text"] == "one\ntwo\n"


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "---\n"])
def test_a_file_without_values_is_empty(load, text):
    assert load(text) == {}


def test_merge_keys_keep_the_line_of_each_value(load):
    tree = load("x-base: &base\n  a: 1\n  b: 2\ntask:\n  <<: *base\n  b: 3\n")
    assert free(tree["task"]) == {"a": 1, "b": 3}
    assert {key: where.line for key, where in tree["task"].at.items()} == {"a": 2, "b": 6}


@pytest.mark.parametrize("schedule", ["@daily", "*/5 * * * *", "* * * * *"])
def test_a_schedule_needs_no_quotes(load, schedule):
    tree = load(f"note: |\n  schedule: @daily\njob:\n  schedule: {schedule}  # often\r\n")
    assert tree == {"note": "schedule: @daily\n", "job": {"schedule": schedule}}


def test_a_bare_scalar_is_a_number_only_if_nothing_is_lost(load):
    tree = load("a: 1.10\nb: 0123456\nc: 12:30\nd: 2021-10-30\ne: 12\nf: -0.5\ng: '7'\nh: true\ni: !!str 8")
    assert list(free(tree).values()) == ["1.10", "0123456", "12:30", "2021-10-30", 12, -0.5, "7", True, "8"]


LAUGHS = "a0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 8}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("a: 1\nb: 2\na: 3", 3, 'duplicate key "a"'),
        ("a:\n\tb: 1", 2, "tab"),
        ("a:\xa01\nb: 2", 1, "no-break space"),
        ("a: 1\nb:\xa02\nc: 3", 2, "no-break space"),
        ("a: 1\n'b':\xa02\nc: 'x\xa0y'", 2, "no-break space"),
        ("a: [\xa0'x: y']\nb: {c:\xa0[1]}", 2, "no-break space"),
        ("a:\n\xa0\xa0b: 1\n  c: 2", 2, "no-break space"),
        ("a: x\xa0y\nb: c: d", 2, "not valid YAML"),
        ("a: 1\nb: {{ env_var('X') }}", 2, "starts with {"),
        ("a: 1\nb: {{ ds }}_x", 2, "starts with {"),
        ("a: 'open\nb: 2\n", 1, "not valid YAML"),
        ("a: 1\n---\nb: 2", 3, "more than one"),
        ("- a", 1, "key: value"),
        ("a: 1\nb: caf\xe9".encode("latin-1"), 2, "not UTF-8"),
        ("a: 1\nb: \x07", 2, "control character"),
        ("a: !include x", 1, "unknown YAML tag"),
        ("a: &a [*a]", 1, "no anchor"),
        pytest.param(LAUGHS, 7, "aliases expanded", id="laughs"),
        pytest.param("a: " + "[" * 100 + "]" * 100, 1, "nested more than", id="deep"),
        pytest.param("a: " + "x" * (9 << 20), 0, "larger than", id="large"),
    ],
)
def test_a_bad_file_gets_its_line_and_cause(load, text, line, cause):
    with pytest.raises(BadInput) as error:
        load(text)
    (problem,) = error.value.problems
    assert (problem.where.line, cause in problem.message) == (line, True), problem


def test_non_latin_values_are_printed_in_an_ascii_locale(project):
    project.write({"config/base/airflow.yml": "dag: {description: 日本é}"})
    done = tools.run("dagship", "config", env=os.environ | {"PYTHONIOENCODING": "ascii"}, cwd=project.root)
    assert "\\u65e5\\u672c" in done.stdout
    done = tools.run("dagship", "config", "--json", env=os.environ | {"PYTHONIOENCODING": "ascii"}, cwd=project.root)
    assert json.loads(done.stdout)["airflow"]["dag"]["description"] == "日本é"
