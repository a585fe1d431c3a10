"""hipval works where it is installed, far from its checkout."""

import os
import subprocess
import sys

import pytest
from support import ROOT, require

pytestmark = pytest.mark.full


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments, "--no-deps"], check=True)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_check(tmp_path, origin):
    require((ROOT / ".git").exists(), "needs a git checkout")
    package, site = f"git+{ROOT.as_uri()}", tmp_path / "site packages"
    if origin == "wheel":
        pip("wheel", package, "--wheel-dir", tmp_path)
        (package,) = tmp_path.glob("*.whl")
    pip("install", package, "--target", site)

    environment = os.environ | {"PYTHONPATH": str(site), "HIPVAL_CACHE_DIR": str(tmp_path / "cache")}
    where = [sys.executable, "-c", "import hipval; print(hipval.get_include())"]
    assert subprocess.check_output(where, cwd=tmp_path, env=environment, text=True).startswith(str(site))
    done = subprocess.run(
        [site / "bin/hipval", "check"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith(" passed, 0 failed\n")
