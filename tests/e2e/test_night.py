"""The short form of `scripts/night`."""

import subprocess

from rig.world import PROJECT


def test_a_short_night():
    night = [PROJECT / "tests/tools/night/on-small-disk", "--items=25", "--workers=4", "--timeout=45", "--pause=1"]
    done = subprocess.run(night, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "all green" in done.stdout, done.stdout + done.stderr
