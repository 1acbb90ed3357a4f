import subprocess
import sys
from pathlib import Path

import pytest

from tests.card import runs
from tests.tiny import needs_gpu


def test_every_method_on_the_stand_in_card():
    """One test, so that parallel workers do not each start the process."""
    inner = Path(__file__).with_name("on_card.py")
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", inner]
    child = subprocess.run(command, cwd=inner.parents[2], capture_output=True, text=True)
    assert child.returncode == 0, child.stdout + child.stderr


@needs_gpu
@pytest.mark.parametrize("method", [method for method in runs.METHODS if method != "drnas"])
def test_a_search_on_a_real_gpu(method):
    """DrNAS draws other numbers there."""
    runs.require_the_cpus_values("cuda", runs.search, runs.parts_of(method))
