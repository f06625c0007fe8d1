import os
import shutil
import subprocess

# As Debian's Python does without python3-venv: it makes the interpreter, then fails to add pip.
PYTHON_WITHOUT_PIP = """#!/bin/sh
[ "$1" = -c ] && exit 0
echo tried
mkdir -p "$3/bin" && ln -sf /bin/false "$3/bin/python"
exit 1
"""


def test_half_made_environment_is_made_again(tmp_path, pytestconfig):
    script, python = shutil.copy(pytestconfig.rootpath / "run", tmp_path), tmp_path / "python"
    python.write_text(PYTHON_WITHOUT_PIP)
    python.chmod(0o755)
    for _ in range(2):
        done = subprocess.run(
            [script], env=os.environ | {"PYTHON": str(python)}, capture_output=True, text=True
        )
        assert (done.returncode, done.stdout) == (1, "tried\n")
