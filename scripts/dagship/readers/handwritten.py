"""Hand-written DAGs and their support files under dags/. They ship unchanged."""

import warnings
from pathlib import Path

from dagship import files
from dagship.errors import BadInput, Problem, Where

FOLDER = "dags"
_SHIPPED = (".py", ".sql", ".airflowignore")
RULE_SUFFIX = ".validation.py"


def read(root: Path) -> dict[str, bytes]:
    found = {}
    problems = []
    for name, path in files.walk(root / FOLDER, root):
        if (
            not name.endswith(_SHIPPED)
            or name.endswith(RULE_SUFFIX)
            or "/." in f"/{name}".removesuffix(".airflowignore")
        ):
            continue
        found[name] = files.read(path)
        if name.endswith(".py"):
            try:
                with warnings.catch_warnings(action="ignore"):
                    compile(found[name], path, "exec", dont_inherit=True)
            except (SyntaxError, ValueError) as error:
                where = Where(Path(path), getattr(error, "lineno", None) or 1)
                problems.append(Problem(f"not valid Python: {error.args[0]}", where))
    BadInput.raise_all(problems)
    return found
