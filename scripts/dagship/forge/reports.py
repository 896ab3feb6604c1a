"""What a stage found: as dagship's own record, as JUnit, and as GitLab's code-quality report."""

import json
import re
from collections import Counter
from xml.etree import ElementTree

from msgspec import Struct

from dagship import files

_SKIPPED_IN_JUNIT = ("skipped", "unchecked")


class Finding(Struct, frozen=True):
    name: str
    status: str
    message: str = ""
    # The path starts at the repository's top.
    file: str = ""
    line: int = 0
    seconds: float = 0
    bytes: int | None = None
    dollars: float = 0


class StageRecord(Struct, frozen=True):
    stage: str
    status: str
    detail: str
    commit: str | None = None
    findings: list[Finding] = []
    # These three are those of the stage's `results.Report`.
    reasons: dict[str, str] = {}
    parents: dict[str, list[str]] = {}
    downstream: list[str] = []

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.status == "failed"]


def junit(record: StageRecord) -> bytes:
    suite = ElementTree.Element(
        "testsuite",
        name=record.stage,
        tests=str(len(record.findings)),
        failures=str(len(record.failures)),
        skipped=str(sum(finding.status in _SKIPPED_IN_JUNIT for finding in record.findings)),
    )
    uses: Counter[str] = Counter()
    for finding in record.findings:
        name = finding.name
        uses[name] += 1
        # GitLab drops a case whose name it has seen.
        if uses[name] > 1:
            name += f" ({uses[name]})"
        suite.append(_test_case(name, record.stage, finding))
    return bytes(ElementTree.tostring(suite, "utf-8", xml_declaration=True))


def _test_case(name: str, stage: str, finding: Finding) -> ElementTree.Element:
    case = ElementTree.Element(
        "testcase", name=_for_xml(name), classname=stage, file=_for_xml(finding.file), time=f"{finding.seconds:.3f}"
    )
    if finding.status in ("failed", *_SKIPPED_IN_JUNIT):
        tag = "failure" if finding.status == "failed" else "skipped"
        reason = ElementTree.SubElement(case, tag, message=_for_xml(finding.message[:200]))
        reason.text = _for_xml(finding.message)
    return case


def _for_xml(text: str) -> str:
    """XML has no way to write these characters, not even as escapes."""
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "", text)


def code_quality(*records: StageRecord) -> str:
    issues = []
    for record in records:
        for finding in record.findings:
            if finding.file and finding.status in ("failed", "warned"):
                issues.append(_quality_issue(record.stage, finding))
    return json.dumps(issues)


def _quality_issue(stage: str, finding: Finding) -> dict[str, object]:
    return {
        "description": f"{finding.name}: {finding.message}",
        "check_name": f"dagship {stage}",
        "fingerprint": files.fingerprint(stage, finding.name, finding.file, finding.message),
        "severity": "major" if finding.status == "failed" else "minor",
        "location": {"path": finding.file, "lines": {"begin": max(finding.line, 1)}},
    }
