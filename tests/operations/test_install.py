import os
import re
import subprocess
import sys
from contextlib import closing

import httpx
import pytest

from tests.support.agents import converse, sdk_client
from tests.support.installation import ROOT, Installation


@pytest.mark.skipif(not os.environ.get("CI"), reason="installs from the package index, so it runs in CI")
@pytest.mark.postgresql
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_copy_does_the_main_job(tmp_path, origin):
    """Marked so that CI runs it once, and not again on SQLite."""
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if origin == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
    package = next(tmp_path.glob("*.whl")) if origin == "wheel" else f"git+{ROOT.as_uri()}"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    subprocess.run(
        [*pip, "--python", tmp_path / "venv/bin/python", "install", "--no-compile", package], check=True
    )

    with closing(Installation(tmp_path, command=[str(tmp_path / "venv/bin/niadra-console")])) as installation:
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
