import os
import re
import subprocess
import sys
from contextlib import closing

import httpx
import pytest

from tests.support.agents import converse, sdk_client
from tests.support.installation import ROOT, Installation

UV = [sys.executable, "-m", "uv", "--quiet"]


@pytest.mark.skipif(not os.environ.get("CI"), reason="installs from the package index, so it runs in CI")
@pytest.mark.postgresql
def test_installed_copy_does_the_main_job(tmp_path):
    """Marked so that CI runs it once, and not again on SQLite."""
    venv, python = tmp_path / "venv", ["--python", tmp_path / "venv/bin/python"]
    subprocess.run([*UV, "build", "--wheel", "--python", sys.executable, "-o", tmp_path, ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    subprocess.run([*UV, "pip", "install", *python, *tmp_path.glob("*.whl")], check=True)
    check_main_job(tmp_path / "wheel", venv, from_template=False)

    # The dependencies stay, because installing and compiling them is most of the cost.
    subprocess.run([*UV, "pip", "uninstall", *python, "niadra-console"], check=True)
    pip = [sys.executable, "-m", "pip", "--quiet", *python]
    subprocess.run([*pip, "install", "--no-compile", f"git+{ROOT.as_uri()}"], check=True)
    check_main_job(tmp_path / "git", venv, from_template=True)


def check_main_job(folder, venv, *, from_template):
    folder.mkdir()
    command = [str(venv / "bin/niadra-console")]
    with closing(Installation(folder, command=command, from_template=from_template)) as installation:
        installation.serve()
        key = installation.start_recording()
        with sdk_client(key, installation.url) as client:
            assert client.api.read_turn(converse(client, "c-1")).replayable
        page = httpx.get(f"{installation.url}/account/login/", headers={"Accept-Language": "pt-BR"}).text
        assert "Peça" in page
        assets = re.findall(r'"(/static/[^"]+)"', page)
        assert assets
        assert {httpx.get(installation.url + asset).status_code for asset in assets} == {200}
        for command in ("retain", "seal", "verify"):
            installation.run(command)
