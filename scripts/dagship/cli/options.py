"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Env = Annotated[str, typer.Option("--env", metavar="NAME", help="The environment: a folder under config/.")]
Folder = Annotated[Path, typer.Option("--project-dir", metavar="DIR", help="The project's folder.")]
ReviewId = Annotated[str | None, typer.Option("--review", metavar="ID", help="Build in this review's own schemas.")]
ImageRef = Annotated[
    str | None, typer.Option("--image", metavar="REF", help="Run this image, not the one built from the project.")
]
Builder = Annotated[
    Literal["auto", "kaniko", "docker", "buildah"], typer.Option(help="auto uses a Docker engine if one answers.")
]
Python = Annotated[
    str | None,
    typer.Option(
        metavar="PATH", envvar="DAGSHIP_AIRFLOW_PYTHON", help="A Python that has Airflow, in place of installing one."
    ),
]
Replace = Annotated[
    bool,
    typer.Option(
        "--replace", envvar="DAGSHIP_REPLACE", help="Make a new connection where the source or destination changed."
    ),
]
Adopt = Annotated[
    bool, typer.Option("--adopt", envvar="DAGSHIP_ADOPT", help="Take over files that no record of ours lists.")
]
AllowOlder = Annotated[
    bool,
    typer.Option("--allow-older", envvar="DAGSHIP_ALLOW_OLDER", help="Deploy a commit that lacks the live one."),
]
AllowDirty = Annotated[
    bool,
    typer.Option("--allow-dirty", envvar="DAGSHIP_ALLOW_DIRTY", help="Go on although changes are not committed."),
]
HERE = Path()
