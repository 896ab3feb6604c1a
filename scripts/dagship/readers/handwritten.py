"""Hand-written DAGs and their support files under dags/. They ship unchanged."""

import warnings
from pathlib import Path

from dagship import files
from dagship.errors import BadInput, Problem, Where

FOLDER = "dags"
_SHIPPED = (".py", ".sql", ".airflowignore")
RULE_SUFFIX = ".validation.py"


def read(root: Path) -> dict[str, bytes]:
    contents = {}
    problems = []
    for name, path in files.walk(root / FOLDER, root):
        is_hidden = "/." in f"/{name}".removesuffix(".airflowignore")
        if is_hidden or not name.endswith(_SHIPPED) or name.endswith(RULE_SUFFIX):
            continue
        contents[name] = files.read(path)
        if name.endswith(".py"):
            try:
                with warnings.catch_warnings(action="ignore"):
                    compile(contents[name], path, "exec", dont_inherit=True)
            except (SyntaxError, ValueError) as error:
                where = Where(Path(path), getattr(error, "lineno", None) or 1)
                problems.append(Problem(f"not valid Python: {error.args[0]}", where))
    BadInput.raise_all(problems)
    return contents
