"""`gs://`, `s3://` and folder addresses."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from dagship.delivery.stores.base import Store
from dagship.delivery.stores.folder import Folder
from dagship.errors import BadInput, Where, missing_extra


@dataclass(frozen=True)
class Address:
    # The scheme and the bucket are empty for a folder.
    scheme: str
    bucket: str
    parts: tuple[str, ...]

    @classmethod
    def parse(cls, text: str, root: Path, where: Where | None) -> "Address":
        text = text.strip().removeprefix("file://")
        if match := re.fullmatch(r"(gs|gcs|s3)://([a-z0-9][\w.-]*)(/.*)?", text):
            scheme, bucket, path = match.groups(default="")
            parts = tuple(part for part in path.split("/") if part)
            if "." not in parts and ".." not in parts:
                return cls(scheme=scheme.replace("gcs", "gs"), bucket=bucket, parts=parts)
        if not text or re.match(r"\w+:", text):
            raise BadInput(
                f'"{text}" is not a place for files', where, "Use gs://bucket/path, s3://bucket/path or a folder."
            )
        folder = Path(os.path.normpath(root / os.path.expanduser(text)))
        return cls(scheme="", bucket="", parts=folder.parts[1:])

    def __str__(self) -> str:
        top = f"{self.scheme}://{self.bucket}/" if self.scheme else "/"
        return top + "/".join(self.parts)

    def holds(self, other: "Address") -> bool:
        """Whether `other` is this place, or lies within it."""
        return replace(other, parts=other.parts[: len(self.parts)]) == self

    @property
    def dags_root(self) -> "Address":
        """The whole folder that Airflow reads, of which this may be a part."""
        positions = [index for index, part in enumerate(self.parts) if part == "dags"]
        if not positions:
            return self
        # In a bucket it is the outermost folder called dags, and on a disk the innermost.
        position = positions[0] if self.scheme else positions[-1]
        return replace(self, parts=self.parts[: position + 1])

    @property
    def is_in_composer(self) -> bool:
        """Composer always reads all of `dags/` in its bucket. Any other Airflow can be given a part of such a folder."""
        return self.scheme == "gs" and self.parts[:1] == ("dags",)

    @property
    def state(self) -> "Address":
        """The default place for records. It lies beside the folder that Airflow reads, where Composer syncs nothing."""
        return replace(self, parts=(*self.dags_root.parts[:-1], "dagship"))

    def open(self) -> Store:
        prefix = "/".join(self.parts)
        if not self.scheme:
            return Folder(Path("/", prefix))
        try:
            if self.scheme == "gs":
                from dagship.delivery.stores.gcs import Gcs

                return Gcs(self.bucket, prefix)
            from dagship.delivery.stores.s3 import S3

            return S3(self.bucket, prefix)
        except ImportError:
            raise missing_extra("google" if self.scheme == "gs" else "s3", f"{self.scheme}://") from None
