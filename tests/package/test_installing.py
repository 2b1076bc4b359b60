"""Shardflow as users install it: into a new environment, without extras, and used away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from tests.project import EXAMPLES
from tests.support import missing

ROOT = EXAMPLES.parent
SOURCES = ("pyproject.toml", "README.md", "LICENSE", ".gitignore", "operator", "crds", "helm")


def command(*argv, cwd=None):
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "SHARDFLOW"))}
    done = subprocess.run(list(map(str, argv)), cwd=cwd, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as it would be committed."""
    folder = tmp_path_factory.mktemp("repository")
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "--git-dir", folder / ".git")
    command("git", "init", "--quiet", folder)
    command(*git, "--work-tree", ROOT, "add", *SOURCES, cwd=ROOT)
    command(*git, "commit", "--quiet", "--message=Snapshot", cwd=folder)
    command(*git, "checkout", "--", ".", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    command(sys.executable, "-m", "venv", folder)
    return folder


def wheel_of(repository, pip):
    command(pip, "wheel", "--no-deps", "--wheel-dir", repository / "dist", repository)
    return next(repository.glob("dist/*.whl"))


def git_url_of(repository, pip):
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("requirement_of", [wheel_of, git_url_of])
def test_an_installation_has_every_file_and_runs_the_examples(repository, environment, tmp_path, requirement_of):
    pip, program = environment / "bin/pip", environment / "bin/shardflow"
    command(pip, "uninstall", "--yes", "shardflow")  # the libraries stay, which halves the time
    command(pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", requirement_of(repository, pip))

    [package] = environment.glob("lib/*/site-packages/shardflow")
    installed = {str(file.relative_to(package)) for file in package.rglob("*") if file.is_file()}
    assert installed == set(command("git", "ls-files", cwd=repository / "operator/shardflow").splitlines())
    assert {"kubectl-shardflow", "kubectl_complete-shardflow"} <= set(os.listdir(environment / "bin"))

    def shardflow(*arguments):
        return command(program, *arguments, cwd=tmp_path)

    shardflow("run", shutil.copy(EXAMPLES / "quickstart.yaml", tmp_path))
    assert len(json.loads(shardflow("get", "station-report", "-o", "json"))) == 4
    assert "Workflow" in json.loads(shardflow("schema"))["definitions"]
    assert "hot-days" in shardflow("report", "quickstart", "-o", "-")
    assert "quickstart" in shardflow("lineage", "station-report")


def test_the_packaged_chart_holds_the_definitions_themselves(repository, tmp_path):
    """In the repository they are behind a symbolic link."""
    if not shutil.which("helm"):
        missing("helm")
    command("helm", "package", repository / "helm/shardflow", "--destination", tmp_path)
    with tarfile.open(next(tmp_path.iterdir())) as chart:
        packed = {
            Path(each.name).name: chart.extractfile(each).read() for each in chart if "/definitions/" in each.name
        }
    assert packed == {file.name: file.read_bytes() for file in (ROOT / "crds").iterdir()}
