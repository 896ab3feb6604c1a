import duckdb
import pytest

from dagship.engines.dataform import fixtures
from dagship.engines.dataform.graph import Table
from dagship.errors import BadInput, Refused

CLEAN = 'id,name,day\n1,Zoë,2026-01-05\n2,"a, ""b""",\n'


def rows(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    with duckdb.connect() as database:
        fixtures.load(database, tmp_path / "t.csv", "t", is_empty=False)
        return database.sql("select id, name, month(day) from t").fetchall()


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.replace("\n", ",\n"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n", 1),
        "\n" + CLEAN.replace("05\n", "05\n   \n") + ",,\n",
        'id;name;day\n1;Zoë;2026-01-05\n2;"a, ""b""";\n',
        CLEAN.replace("id,name,day", "id, name, day "),
    ],
)
def test_a_fixture_as_people_save_it_gives_the_same_rows(tmp_path, saved):
    assert rows(tmp_path, saved) == [(1, "Zoë", 1), (2, 'a, "b"', None)]


@pytest.mark.parametrize(
    ("saved", "line", "cause"),
    [
        (f"Loans in May\n{CLEAN}", 2, "this row has 3 values, and the first has 1"),
        (f"Loans in May,,\n{CLEAN}", 1, "a column has no name"),
        (f"{CLEAN}3,x\n", 4, "this row has 2 values"),
        (f'{CLEAN}3,"x,\n', 4, "not valid CSV"),
        ("", 1, "is empty"),
    ],
)
def test_a_fixture_that_could_be_misread_gets_its_line_and_cause(tmp_path, saved, line, cause):
    with pytest.raises(BadInput, match=cause) as error:
        rows(tmp_path, saved)
    assert error.value.problems[0].where.line == line


def test_a_fixture_may_not_lead_out_of_the_project(project, tmp_path):
    (tmp_path / "private.csv").write_text(CLEAN)
    project.write({"fixtures/other.csv": CLEAN})
    (project / "fixtures/t.csv").symlink_to(tmp_path / "private.csv")
    for name in ("t", "../../private"):
        with pytest.raises(Refused):
            fixtures.find(project.root, Table(name, "raw"))
