"""The last release's source, exported from this clone's history, to be run beside today's."""

import os
import subprocess
import tempfile
from pathlib import Path

from tests.support.servers import ROOT

COMMIT = "1595610"


def environment(cache: Path, commit: str = COMMIT) -> dict[str, str]:
    """The variables under which `import cuecard` finds the release. It runs on today's libraries."""
    folder = cache / f"release-{commit}"
    if not folder.exists():
        archive = subprocess.run(["git", "archive", commit, "streams"], cwd=ROOT, capture_output=True)
        if archive.returncode:
            raise RuntimeError(
                f"This measure runs the release, commit {commit}, which git can't find here. "
                "In a shallow clone, run `git fetch --unshallow` first."
            )
        draft = tempfile.mkdtemp(dir=cache)
        subprocess.run(["tar", "-x", "-C", draft], input=archive.stdout, check=True)
        os.rename(draft, folder)
    return {"PYTHONPATH": str(folder / "streams")}
