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
    stems = (f"{table.schema}.{table.name}", f"{table.schema}/{table.name}", table.name)
    paths = (root / FOLDER / f"{stem}.{kind}" for stem in stems for kind in ("csv", "parquet"))
    if found := next(filter(Path.is_file, paths), None):
        files.require_inside(found, root)
    return found


def load(database: duckdb.DuckDBPyConnection, path: Path, name: str, *, is_empty: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        reader, source = "read_parquet(?)", path
        if path.suffix == ".csv":
            reader, source = _READ_CSV, Path(scratch) / "rows.csv"
            with source.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows(_rows(path))
        try:
            database.execute(
                f"create or replace table {name} as from {reader}{' limit 0' * is_empty}",
                [re.sub(r"[*?\[]", r"[\g<0>]", str(source))],
            )
        except duckdb.Error as error:
            raise BadInput(f"cannot read the fixture: {str(error).splitlines()[0]}", Where(path, 0)) from None


def _rows(path: Path) -> list[tuple[str, ...]]:
    """DuckDB would guess its way past a title or a short row, and load other columns than were meant."""
    text = files.read_text(path)
    header = text.lstrip().partition("\n")[0]
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=max(",;\t|", key=header.count), strict=True)
    rows: list[list[str]] = []
    try:
        for row in (row for row in reader if "".join(row).strip()):
            rows.append(row)
            if len(row) != len(rows[0]):
                message = f"this row has {count(len(row), 'value')}, and the first has {len(rows[0])}"
                fix = "Start with the columns' names, with no title above, and give each row a value for each."
                raise BadInput(message, Where(path, reader.line_num), fix)
    except csv.Error as error:
        raise BadInput(f"not valid CSV: {error}", Where(path, reader.line_num), "Check the quotes.") from None
    if not rows:
        raise BadInput("the fixture is empty", Where(path), "Give at least the columns' names.")
    # A spreadsheet can export columns that hold nothing at all.
    columns = [(name.strip(), *values) for name, *values in zip(*rows, strict=True) if name.strip() or any(values)]
    if not all(name for name, *_ in columns):
        raise BadInput("a column has no name", Where(path), "Start with the columns' names, with no title above.")
    return list(zip(*columns, strict=True))
