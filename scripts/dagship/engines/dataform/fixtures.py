"""The rows that stand in for a declared table on DuckDB."""

import csv
import io
import re
import tempfile
from pathlib import Path

import duckdb

from dagship import files
from dagship.engines.dataform.graph import Table
from dagship.errors import BadInput, Where, count

FOLDER = "fixtures"
# Left to guess, DuckDB reads 1/5/2026 as the first of May. Like BigQuery, this takes only the year first.
_READ_CSV = """read_csv(?, header = true, skip = 0, delim = ',', quote = '"', escape = '"', comment = '', sample_size = -1,
    dateformat = '%Y-%m-%d', timestampformat = '%Y-%m-%d %H:%M:%S')"""


def find(root: Path, table: Table) -> Path | None:
    for stem in (f"{table.schema}.{table.name}", f"{table.schema}/{table.name}", table.name):
        for extension in ("csv", "parquet"):
            path = root / FOLDER / f"{stem}.{extension}"
            if path.is_file():
                files.require_inside(path, root)
                return path
    return None


def load(database: duckdb.DuckDBPyConnection, path: Path, name: str, *, is_empty: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if path.suffix == ".csv":
            reader = _READ_CSV
            source = Path(scratch) / "rows.csv"
            with source.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows(_with_named_columns(_rows(path), path))
        else:
            reader = "read_parquet(?)"
            source = path
        statement = f"create or replace table {name} as from {reader}"
        if is_empty:
            statement += " limit 0"
        # DuckDB reads a path as a pattern. In brackets, a wildcard stands for itself.
        escaped_path = re.sub(r"[*?\[]", r"[\g<0>]", str(source))
        try:
            database.execute(statement, [escaped_path])
        except duckdb.Error as error:
            raise BadInput(f"cannot read the fixture: {str(error).splitlines()[0]}", Where(path, 0)) from None


def _rows(path: Path) -> list[list[str]]:
    """DuckDB would guess its way past a title or a short row, and load other columns than were meant."""
    text = files.read_text(path)
    header = text.lstrip().partition("\n")[0]
    delimiter = max(",;\t|", key=header.count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
    rows: list[list[str]] = []
    try:
        for row in reader:
            if not "".join(row).strip():
                continue
            rows.append(row)
            if len(row) != len(rows[0]):
                message = f"this row has {count(len(row), 'value')}, and the first has {len(rows[0])}"
                fix = "Start with the columns' names, with no title above, and give each row a value for each."
                raise BadInput(message, Where(path, reader.line_num), fix)
    except csv.Error as error:
        raise BadInput(f"not valid CSV: {error}", Where(path, reader.line_num), "Check the quotes.") from None
    if not rows:
        raise BadInput("the fixture is empty", Where(path), "Give at least the columns' names.")
    return rows


def _with_named_columns(rows: list[list[str]], path: Path) -> list[tuple[str, ...]]:
    """A spreadsheet can export columns that hold nothing at all. They are left out, and every other needs a name."""
    columns = []
    for name, *values in zip(*rows, strict=True):
        if name.strip():
            columns.append((name.strip(), *values))
        elif any(values):
            fix = "Start with the columns' names, with no title above."
            raise BadInput("a column has no name", Where(path), fix)
    return list(zip(*columns, strict=True))
