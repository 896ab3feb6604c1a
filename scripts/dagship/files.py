"""Reading a project's folders and writing output safely."""

import hashlib
import json
import os
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from dagship.errors import BadInput, Refused, Where

_NEVER_READ = {".git", "__pycache__", ".DS_Store", ".ipynb_checkpoints"}


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def fingerprint(*values: object) -> str:
    return sha256(json.dumps(values, sort_keys=True, default=str).encode())


def tree_hash(content: Mapping[str, bytes]) -> str:
    return fingerprint({name: sha256(data) for name, data in content.items()})


def decode(data: bytes) -> str:
    """The text of UTF-8, UTF-16 or UTF-32 bytes, without a byte order mark."""
    return data.decode(json.detect_encoding(data))


def read_text(path: Path) -> str:
    try:
        return decode(read(str(path)))
    except OSError as error:
        raise BadInput(f"cannot read the file: {error.strerror}", Where(path, 0)) from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise BadInput("the file is not UTF-8 or UTF-16", Where(path, line), "Save it as UTF-8.") from None


def read_json(path: Path, **options: Any) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path), **options)
    except json.JSONDecodeError as error:
        raise BadInput(f"not valid JSON: {error.msg}", Where(path, error.lineno)) from None
    if not isinstance(content, dict):
        raise BadInput("the file must hold a JSON object", Where(path))
    return content


def line_with(path: Path, clues: Iterable[str]) -> Where:
    """The first line that holds the first clue that the file has, else the file's top."""
    if not path.is_file():
        return Where(path)
    lines = path.read_text(errors="replace").splitlines()
    for clue in clues:
        for number, line in enumerate(lines, 1):
            if clue in line:
                return Where(path, number)
    return Where(path)


def walk(folder: Path, inside: Path, skip: Container[str] = ()) -> Iterator[tuple[str, str]]:
    """Each file under `folder`, in order, as its relative name and its path.

    A link is followed only while it stays `inside`.
    """
    if not folder.is_dir():
        return
    root = inside.resolve()
    require_inside(folder, root)
    # Each folder that is left to read has the prefix of its files' names, its path, and the real paths of itself and
    # the folders above it. A link to one of those would be followed for ever.
    stack: list[tuple[str, str, tuple[Path, ...]]] = [("", str(folder), (folder.resolve(),))]
    while stack:
        prefix, path, above = stack.pop()
        with os.scandir(path) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            if entry.name in _NEVER_READ or prefix + entry.name in skip:
                continue
            if entry.is_symlink():
                require_inside(Path(entry.path), root)
            if entry.is_file():
                yield prefix + entry.name, entry.path
            elif entry.is_dir():
                real = Path(entry.path).resolve()
                if real not in above:
                    stack.append((f"{prefix}{entry.name}/", entry.path, (*above, real)))


def require_inside(path: Path, root: Path) -> None:
    if not Path(os.path.realpath(path)).is_relative_to(root.resolve()):
        raise Refused(
            f"{path.name} leads outside {root}",
            Where(path, 0),
            "Replace the link with the file or folder itself.",
        )


def read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def write(path: Path, data: bytes | str) -> None:
    """Replace a file in one step, so that no reader sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".dagship-{os.urandom(8).hex()}.tmp")
    try:
        _create(str(draft), data.encode() if isinstance(data, str) else data)
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def _create(path: str, data: bytes) -> None:
    """Write all of `data`, or leave no file. An error names the file, which a failed write by itself does not."""
    try:
        # A buffered file goes on after a short write, so a full disk or a size limit ends in an error.
        with open(path, "wb") as file:
            file.write(data)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(path)
        if isinstance(error, OSError):
            error.filename = path
        raise


def write_tree(folder: Path, files: Mapping[str, bytes], keep: str | None = None) -> None:
    """Make a folder of our output hold exactly `files`, touching only what differs. `keep` is left alone."""
    if folder.is_symlink():
        folder.unlink()
    same = _remove_what_differs(folder, files, keep)
    to_write = {os.path.join(folder, name): data for name, data in files.items() if name not in same}
    for parent in {str(folder), *map(os.path.dirname, to_write)}:
        os.makedirs(parent, exist_ok=True)
    for path, data in to_write.items():
        _create(path, data)


def _remove_what_differs(folder: Path, files: Mapping[str, bytes], keep: str | None) -> set[str]:
    """Remove links, empty folders and each file that is not as in `files`. Returns the names of the files that stay."""
    same = set()
    for parent, folders, names in os.walk(folder, topdown=False):
        prefix = f"{Path(parent).relative_to(folder).as_posix()}/".removeprefix("./")
        for name in names + folders:
            if (prefix + name).partition("/")[0] == keep:
                continue
            path = os.path.join(parent, name)
            if os.path.islink(path):
                os.unlink(path)
            elif os.path.isdir(path):
                if not os.listdir(path):
                    os.rmdir(path)
            elif files.get(prefix + name) == read(path):
                same.add(prefix + name)
            else:
                os.unlink(path)
    return same


def cache_dir() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("DAGSHIP_CACHE_DIR") or user_cache_path("dagship")).absolute()
