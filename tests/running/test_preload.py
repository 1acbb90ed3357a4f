import subprocess
import sys

SCRIPT = """
import gc, sys
from bench.processes import preload

preload("wave")
assert gc.isenabled() and not any(each is vars(sys.modules["wave"]) for each in gc.get_objects())

class Later:
    def __del__(self):
        print("finalised")

later = Later()
later.itself = later
preload("wave")
del later
"""


def test_the_collector_skips_what_was_preloaded_and_still_finalises_what_came_later():
    child = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (child.stdout, child.stderr) == ("finalised\n", "")
