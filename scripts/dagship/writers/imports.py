"""The import lines of a generated DAG file."""

from collections import defaultdict

# The file defines or imports these names for itself, so a user's class of such a name is imported under another.
_OWN_NAMES = frozenset(
    """add_task cache command dag datetime deepcopy gc notify os other parameters partial re selection send signature task
    task_id timedelta upstream upstream_run PodTask WorkerTask ZoneInfo""".split()
)


class Imports:
    def __init__(self) -> None:
        # Whole lines that import from the standard library.
        self.standard = {"from datetime import datetime, timedelta", "from zoneinfo import ZoneInfo"}
        self._clauses_by_modules: dict[tuple[str, ...], set[str]] = defaultdict(set)
        self._local_names: dict[tuple[str, tuple[str, ...]], str] = {}

    def need(self, name: str, *modules: str) -> str:
        """Import a class from the first of `modules` that exists, and return the name that it has in the file."""
        if (name, modules) not in self._local_names:
            earlier_uses = sum(other == name for other, _ in self._local_names)
            if name in _OWN_NAMES:
                earlier_uses += 1
            # The second class of one name gets a number.
            local_name = f"{name}{earlier_uses + 1}" if earlier_uses else name
            self._local_names[name, modules] = local_name
            self._clauses_by_modules[modules].add(f"{name} as {local_name}" if earlier_uses else name)
        return self._local_names[name, modules]

    def text(self) -> str:
        lines = sorted(self.standard, key=lambda line: (line.startswith("from"), line))
        lines.append("")
        for modules in sorted(self._clauses_by_modules, key=lambda modules: (len(modules), modules)):
            clauses = ", ".join(sorted(self._clauses_by_modules[modules]))
            first, *older = (f"from {module} import {clauses}" for module in modules)
            if older:
                lines += ["try:", f"    {first}", "except ImportError:", f"    {older[0]}"]
            else:
                lines.append(first)
        return "\n".join(lines) + "\n"
