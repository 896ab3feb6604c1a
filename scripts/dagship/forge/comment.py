"""The one comment on a merge request."""

import re
from collections.abc import Iterable, Sequence

from dagship import files
from dagship.errors import count
from dagship.forge.reports import StageRecord
from dagship.markdown import code
from dagship.results import cost, size

# GitHub's limit is 65,536 characters; GitLab's is higher.
LONGEST = 65_000
_NOT_CHECKED = ("unchecked", "skipped")
_WARNED = ("warned",)
_MOST_LINES = 30
_MOST_DRAWN = 40
_MARKS = {"passed": "✅", "failed": "❌", "skipped": "⏭️", "running": "⏳"}


def marker(project: str, env: str) -> str:
    return f"<!-- dagship {files.fingerprint(project, env)[:12]} -->"


def render(
    project: str,
    env: str,
    commit: str | None,
    records: Sequence[StageRecord],
    plan: str,
    *,
    is_refused: bool = False,
    missing_commit: str | None = None,
) -> str:
    """`missing_commit` is the live commit, where the branch lacks it."""
    parts = [
        f"{marker(project, env)}\n## {_verdict(records, is_refused=is_refused, is_behind=bool(missing_commit))}",
        f"{code(project)} in {code(env)}" + (f", at {code(commit[:8])}" if commit else ""),
    ]
    if missing_commit:
        parts.append(
            f"This branch is behind the live commit {code(missing_commit[:8])}, so some of what follows is not its own "
            "doing. Merge or rebase to have the result checked."
        )
    parts.append(
        "\n".join(
            f"- {_MARKS.get(record.status, '⚠️')} **{record.stage}**: {code(record.detail[:200])}" for record in records
        )
    )
    failures = [
        " at ".join(map(code, filter(None, (finding.name, finding.file and f"{finding.file}:{finding.line}"))))
        + f": {code(finding.message[:400])}"
        for record in records
        for finding in record.failures
    ]
    parts += _section("Failed", list(dict.fromkeys(failures)))
    for record in records:
        parts += _changes(record) if record.stage == "test" else _cost(record)
    for title, statuses in (("Not checked", _NOT_CHECKED), ("Warnings", _WARNED)):
        lines = [f"{code(name)}: {code(message[:200])}" for name, message in _having(records, statuses).items()]
        parts += _section(title, lines)
    return _within_limit([*parts, plan.strip()])


def _verdict(records: Sequence[StageRecord], *, is_refused: bool, is_behind: bool) -> str:
    def stages(status: str) -> str:
        return ", ".join(record.stage for record in records if record.status == status)

    if is_refused and stages("failed") in ("", "plan"):
        return "❌ A deploy would be refused"
    if failed := stages("failed"):
        return f"❌ {failed} failed"
    if missing := stages("missing"):
        return f"⚠️ {missing} did not run"
    reservations = ["a branch that is behind"] if is_behind else []
    if unchecked := _having(records, _NOT_CHECKED):
        reservations.append(f"{count(len(unchecked), 'node')} not checked")
    if warned := _having(records, _WARNED):
        reservations.append(count(len(warned), "warning"))
    if reservations:
        so_far = " so far" if stages("running") else ""
        return f"⚠️ Nothing failed{so_far}, with {' and '.join(reservations)}"
    if stages("running"):
        return "⏳ The review passed, and the image is being built"
    return "✅ All checks passed"


def _having(records: Sequence[StageRecord], statuses: Sequence[str]) -> dict[str, str]:
    """By name, why each finding has one of `statuses`. One that only a failure held back is left out."""
    return {
        finding.name: finding.message or finding.status
        for record in records
        for finding in record.findings
        if finding.status in statuses and not (finding.status == "skipped" and record.failures)
    }


def _section(title: str, lines: Sequence[str]) -> list[str]:
    more = [f"and {len(lines) - _MOST_LINES:,} more"] * (len(lines) > _MOST_LINES)
    return [f"### {title}\n\n" + "\n".join(f"- {line}" for line in (*lines[:_MOST_LINES], *more))] if lines else []


def _changes(record: StageRecord) -> list[str]:
    changed = {name: reason for name, reason in record.reasons.items() if not reason.startswith("downstream of")}
    downstream = [name for name in record.reasons if name not in changed]
    parts = _section("Changed", [f"{code(name)}: {code(reason)}" for name, reason in changed.items()])
    parts += _section(f"Downstream: {count(len(downstream), 'node')}", list(map(code, downstream)))
    drawn = {name: f"n{index}" for index, name in enumerate([*changed, *downstream][:_MOST_DRAWN])}
    if edges := [
        f"  {drawn[parent]} --> {node}"
        for name, node in drawn.items()
        for parent in record.parents.get(name, ())
        if parent in drawn
    ]:
        boxes = [f'  {node}["{_label(name)}"]{":::changed" * (name in changed)}' for name, node in drawn.items()]
        parts.append(
            "\n".join(
                [
                    "```mermaid",
                    "flowchart LR",
                    *boxes,
                    *edges[:100],
                    "  classDef changed stroke-width:3px,stroke:#ea580c",
                    "```",
                ]
            )
        )
    return parts


def _label(name: str) -> str:
    return re.sub(r"[^\w.]", lambda match: f"#{ord(match[0])};", name.split(".", 2)[-1][:60])


def _cost(record: StageRecord) -> list[str]:
    measured = sorted((item for item in record.findings if item.bytes is not None), key=lambda item: -(item.bytes or 0))
    if not measured:
        return []
    total = f"{size(sum(item.bytes or 0 for item in measured))}, about {cost(sum(item.dollars for item in measured))}"
    return _section(
        f"Cost of one run: {code(total)}",
        [f"{code(item.name)}: {code(f'{size(item.bytes or 0)}, {cost(item.dollars)}')}" for item in measured],
    )


def _within_limit(parts: Iterable[str]) -> str:
    """Cut at a line's end, and never inside the graph, so that no markup is left open."""
    text = ""
    for part in filter(None, parts):
        room = LONGEST - len(text.encode())
        if len(part.encode()) > room:
            kept = (
                ""
                if part.startswith("```")
                else part.encode()[: max(room, 0)].decode(errors="ignore").rpartition("\n")[0]
            )
            return f"{text}{kept}\n\nThe rest is in the job's artifacts.\n"
        text += f"{part}\n\n"
    return text
