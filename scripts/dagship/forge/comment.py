"""The one comment on a merge request."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from dagship import files
from dagship.errors import count
from dagship.forge.reports import Finding, StageRecord
from dagship.markdown import code
from dagship.results import cost, size

# GitHub's limit is 65,536 characters; GitLab's is higher.
LONGEST = 65_000
_NOT_CHECKED = ("unchecked", "skipped")
_WARNED = ("warned",)
_MOST_LINES = 30
_MOST_DRAWN = 40
_MOST_EDGES = 100
_MARKS = {"passed": "✅", "failed": "❌", "skipped": "⏭️", "running": "⏳"}


def marker(project: str, env: str) -> str:
    """The comment starts with this, so that a later pipeline can find and edit it."""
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
    verdict = _verdict(records, is_refused=is_refused, is_behind=bool(missing_commit))
    subject = f"{code(project)} in {code(env)}"
    if commit:
        subject += f", at {code(commit[:8])}"
    parts = [f"{marker(project, env)}\n## {verdict}", subject]
    if missing_commit:
        parts.append(
            f"This branch is behind the live commit {code(missing_commit[:8])}, so some of what follows is not its own "
            "doing. Merge or rebase to have the result checked."
        )
    parts.append("\n".join(map(_stage_line, records)))
    parts += _failures(records)
    for record in records:
        if record.stage == "test":
            parts += _changes(record)
        else:
            parts += _cost(record)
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
    messages = {}
    for record in records:
        for finding in record.findings:
            if finding.status in statuses and not (finding.status == "skipped" and record.failures):
                messages[finding.name] = finding.message or finding.status
    return messages


def _section(title: str, lines: Sequence[str]) -> list[str]:
    """A heading with its list, or nothing if there are no lines."""
    if not lines:
        return []
    shown = list(lines[:_MOST_LINES])
    if len(lines) > _MOST_LINES:
        shown.append(f"and {len(lines) - _MOST_LINES:,} more")
    return [f"### {title}\n\n" + "\n".join(f"- {line}" for line in shown)]


def _stage_line(record: StageRecord) -> str:
    mark = _MARKS.get(record.status, "⚠️")
    return f"- {mark} **{record.stage}**: {code(record.detail[:200])}"


def _failures(records: Sequence[StageRecord]) -> list[str]:
    lines: list[str] = []
    # The dry run repeats a node's failure with other schemas in its message, so only the first stage's is shown.
    seen: set[tuple[str, str, int]] = set()
    for record in records:
        lines += [_failure_line(each) for each in record.failures if (each.name, each.file, each.line) not in seen]
        seen |= {(each.name, each.file, each.line) for each in record.failures}
    return _section("Failed", list(dict.fromkeys(lines)))


def _failure_line(finding: Finding) -> str:
    subject = []
    if finding.name:
        subject.append(code(finding.name))
    if finding.file:
        subject.append(code(f"{finding.file}:{finding.line}"))
    return f"{' at '.join(subject)}: {code(finding.message[:400])}"


def _changes(record: StageRecord) -> list[str]:
    only_downstream = set(record.downstream)
    changed = {name: reason for name, reason in record.reasons.items() if name not in only_downstream}
    downstream = [name for name in record.reasons if name in only_downstream]
    return [
        *_section("Changed", [f"{code(name)}: {code(reason)}" for name, reason in changed.items()]),
        *_section(f"Downstream: {count(len(downstream), 'node')}", list(map(code, downstream))),
        *_diagram(changed, downstream, record.parents),
    ]


def _diagram(changed: Collection[str], downstream: Sequence[str], parents: Mapping[str, list[str]]) -> list[str]:
    """A Mermaid flowchart of the first nodes, or nothing if no edge joins them."""
    box_ids = {name: f"n{index}" for index, name in enumerate([*changed, *downstream][:_MOST_DRAWN])}
    boxes, edges = [], []
    for name, box_id in box_ids.items():
        style = ":::changed" if name in changed else ""
        boxes.append(f'  {box_id}["{_label(name)}"]{style}')
        edges += [f"  {box_ids[parent]} --> {box_id}" for parent in parents.get(name, ()) if parent in box_ids]
    if not edges:
        return []
    changed_style = "  classDef changed stroke-width:3px,stroke:#ea580c"
    return ["\n".join(["```mermaid", "flowchart LR", *boxes, *edges[:_MOST_EDGES], changed_style, "```"])]


def _label(name: str) -> str:
    """A node's name without its first two parts, such as `model.shop`. Other signs become Mermaid's entity codes."""
    short_name = name.split(".", 2)[-1][:60]
    return re.sub(r"[^\w.]", lambda match: f"#{ord(match[0])};", short_name)


def _cost(record: StageRecord) -> list[str]:
    measured = [finding for finding in record.findings if finding.bytes is not None]
    if not measured:
        return []
    measured.sort(key=lambda finding: finding.bytes or 0, reverse=True)
    total_bytes = sum(finding.bytes or 0 for finding in measured)
    total_dollars = sum(finding.dollars for finding in measured)
    total = f"{size(total_bytes)}, about {cost(total_dollars)}"
    lines = []
    for finding in measured:
        amount = f"{size(finding.bytes or 0)}, {cost(finding.dollars)}"
        lines.append(f"{code(finding.name)}: {code(amount)}")
    return _section(f"Cost of one run: {code(total)}", lines)


def _within_limit(parts: Iterable[str]) -> str:
    """Cut at a line's end, and never inside the graph, so that no markup is left open."""
    text = ""
    for part in filter(None, parts):
        room = LONGEST - len(text.encode())
        if len(part.encode()) > room:
            kept = ""
            if not part.startswith("```"):
                fitting = part.encode()[: max(room, 0)].decode(errors="ignore")
                kept = fitting.rpartition("\n")[0]
            return f"{text}{kept}\n\nThe rest is in the job's artifacts.\n"
        text += f"{part}\n\n"
    return text
