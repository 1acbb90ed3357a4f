import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from bench.processes import ALLOCATOR

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
# No test may download: a closed port on this machine answers for every real address.
os.environ["https_proxy"] = "http://127.0.0.1:9"
os.environ.pop("MLFLOW_TRACKING_URI", None)
os.environ.setdefault("OMP_NUM_THREADS", "1")
# For the parallel workers, which start later and do runs themselves.
os.environ.setdefault("GLIBC_TUNABLES", ALLOCATOR)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

REAL_DATA = os.environ.get("OGLBENCH_DATA")


def pytest_runtest_setup(item):
    import torch  # Only once its threads are set.

    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True)
def data_folder(tmp_path_factory, monkeypatch):
    """An empty data folder, so that no test touches the user's own."""
    folder = tmp_path_factory.mktemp("data")
    monkeypatch.setenv("OGLBENCH_DATA", str(folder))
    return folder


@pytest.fixture
def real_data(data_folder):
    """The data folder, with links to the real CIFAR-10, splits and table."""
    if not REAL_DATA or not (Path(REAL_DATA) / "cifar-10-batches-bin").is_dir():
        pytest.skip("needs the real CIFAR-10 and table in OGLBENCH_DATA")
    for entry in Path(REAL_DATA).iterdir():
        (data_folder / entry.name).symlink_to(entry.resolve())
    return data_folder


@pytest.fixture
def in_process(monkeypatch):
    """Real runs, without the cost of starting a process for each. The list gets each run that is started."""
    from bench.running.execute import execute

    def launch(pool, spec, folder, slot, *hooks):
        started.append(spec)
        return execute(spec, folder, *hooks)

    started = []
    monkeypatch.setattr("bench.running.local.LocalPool.launch", launch)
    return started


@pytest.fixture
def no_miniatures(monkeypatch, request):
    """For tests that are not about a run's identity. A miniature takes longer than most of their runs."""
    from bench.files import digest

    def by_name(kind, classes, settings):
        return digest([kind, [each.__qualname__ for each in classes], settings])

    if not request.node.get_closest_marker("miniatures"):
        monkeypatch.setattr("bench.jobs.fingerprints._run_once", by_name)


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    """A working directory from which plug-ins are imported, and forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
