"""Our reading of ignore files, against git's and the Docker SDK's own."""

import pytest
from docker.utils.build import exclude_paths

from dagship import files
from dagship.system import ignores

NAMES = "a.txt a.pem keep.pem notes/a.txt notes/keep.txt notes/deep/a.pem src/notes/b.txt src/a.pem src/b.py".split()


def kept(project, lists):
    left_out = ignores.Ignores(project.root, lists)
    return {name for name, _ in files.walk(project.root, project.root, left_out)} & set(NAMES)


@pytest.mark.parametrize(
    "lists",
    [
        {".gitignore": "*.pem\n!keep.pem"},
        {".gitignore": "notes/\n!notes/keep.txt"},
        {".gitignore": "/notes/*\n!/notes/keep.txt"},
        {".gitignore": "*.pem", "src/.gitignore": "!a.pem\n/b.py\nnotes"},
        {".gitignore": "*\n!*/\n!*.txt"},
    ],
)
def test_outside_a_checkout_the_same_files_are_left_out_as_git_leaves_out(project, lists):
    outside = kept(project.write(dict.fromkeys(NAMES, "x") | lists), [ignores.GIT])
    project.commit()
    assert outside == kept(project, [ignores.GIT]) == set(project.git("ls-files").split()) & set(NAMES)


def test_a_committed_file_stays_and_gits_other_lists_count(project):
    project.write({"notes/a.txt": "x"}).commit()
    project.write({".gitignore": "notes/", "notes/keep.txt": "x", "a.pem": "x", ".git/info/exclude": "*.pem"})
    assert kept(project, [ignores.GIT]) == {"notes/a.txt"}


@pytest.mark.parametrize(
    "text",
    ["*.pem", "**/*.pem\n!keep.pem", "notes\n!notes/keep.txt", "./notes/", "/src/*.p?", "*\n!src", "*/*/*", "notes/**"],
)
@pytest.mark.parametrize("name", [".dockerignore", "Dockerfile.dockerignore"])
def test_the_same_files_are_left_out_as_docker_leaves_out(project, name, text):
    project.write(dict.fromkeys(NAMES, "x") | {name: text})
    assert kept(project, ignores.DOCKER) == exclude_paths(str(project.root), text.split("\n")) & set(NAMES)
