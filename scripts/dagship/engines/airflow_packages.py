"""The list of what a real Airflow environment has installed, as pip, pipdeptree or a constraints file gives it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from dagship import files
from dagship.errors import BadInput, Where

AIRFLOW = "apache-airflow"
_NAME = r"(?P<name>[A-Za-z0-9][\w.-]*)"
# A local part, such as +composer, marks a vendor's build of the public version.
_VERSION = r"(?P<version>\d+(?:\.\d+)*(?:\.?(?:a|b|rc|post|dev)\d+)*)(?:\+[\w.]+)?"
_LINES = [
    # pip freeze, a constraints file and the top level of pipdeptree have `name==version`.
    re.compile(rf"{_NAME}(?:\[[^\]]*\])?\s*===?\s*{_VERSION}\s*(?:[;\\].*|--hash.*)?"),
    # pip list has columns. After the version there may be a build number or a folder.
    re.compile(rf"{_NAME}\s+{_VERSION}(?:\s+(?:\d\w*|/.*))?"),
    # For a package that was installed from a wheel's file, pip freeze gives only that file's address.
    re.compile(rf"{_NAME}\s*@\s*\S*/\w+-{_VERSION}-[^/\s]*\.whl\S*"),
    # The lower levels of pipdeptree give the required version and then the installed one.
    re.compile(rf"\W+{_NAME} \[required: .*, installed: {_VERSION}(?:, .*)?\]"),
]
_ABOUT_AIRFLOW = re.compile(r"\W*apache[-_.]airflow", re.IGNORECASE)
_CONSTRAINTS_HEADER = "This constraints file was automatically generated"
_HOW_TO_LIST = "Save the output of `gcloud composer environments list-packages` or `pip freeze` unchanged."


@dataclass(frozen=True)
class PackageList:
    path: Path
    versions: Mapping[str, str]
    # A constraints file gives versions, and does not say that other packages are missing.
    is_complete: bool


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def public(version: str) -> str:
    return version.partition("+")[0]


def read(path: Path) -> PackageList:
    text = files.read_text(path)
    versions: dict[str, str] = {}
    for name, version, where in _entries(text, path):
        first_version = versions.setdefault(name, version)
        if first_version != version and name.startswith(AIRFLOW):
            message = f"{name} is listed as both {first_version} and {version}"
            raise BadInput(message, where, "Keep one list in the file.")
    if not any(name.startswith(AIRFLOW) for name in versions):
        raise BadInput("the file lists neither Airflow nor a provider", Where(path), _HOW_TO_LIST)
    return PackageList(path, versions, is_complete=AIRFLOW in versions and _CONSTRAINTS_HEADER not in text)


def _entries(text: str, path: Path) -> Iterator[tuple[str, str, Where]]:
    """Headings, and the remarks of gcloud and pip, are passed over. A line about Airflow or a provider never is."""
    for number, whole_line in enumerate(text.splitlines(), 1):
        line = unquote(re.sub(r"(^|\s)#.*", "", whole_line)).strip()
        if entry := _match_entry(line):
            yield canonical(entry["name"]), entry["version"], Where(path, number)
        elif _ABOUT_AIRFLOW.match(line) and not _is_conflict_note(line):
            raise BadInput("this line gives no exact version", Where(path, number), _HOW_TO_LIST)


def _match_entry(line: str) -> re.Match[str] | None:
    for pattern in _LINES:
        if entry := pattern.fullmatch(line):
            return entry
    return None


def _is_conflict_note(line: str) -> bool:
    """pipdeptree begins with the packages whose requirements are not met, and lists them again further down."""
    return line.startswith("* ") or "[required: " in line
