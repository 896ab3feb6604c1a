"""One image build, as every builder takes it."""

from dataclasses import dataclass
from pathlib import Path

from dagship import files
from dagship.delivery.images.context import Context
from dagship.delivery.images.reference import Reference


@dataclass(frozen=True)
class ImageBuild:
    context: Context
    # This folder holds context/, and what the builder leaves for later stages.
    folder: Path
    name: Reference
    more_tags: tuple[str, ...]
    push: bool

    @property
    def context_dir(self) -> Path:
        return self.folder / "context"

    @property
    def digest_file(self) -> Path:
        """It is named after the image, so that the digest of an older build is never taken for this one's."""
        return self.folder / f"{files.fingerprint(str(self.name))[:16]}.digest"

    def recorded_digest(self) -> str | None:
        if not self.digest_file.is_file():
            return None
        return self.digest_file.read_text().strip() or None

    def options(self) -> list[str]:
        """The build arguments and labels as command-line options, which kaniko and buildah spell alike."""
        arguments = [f"--build-arg={name}={value}" for name, value in self.context.build_args.items()]
        labels = [f"--label={name}={value}" for name, value in self.context.labels.items()]
        return arguments + labels
