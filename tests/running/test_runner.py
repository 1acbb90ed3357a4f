import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from filelock import Timeout

from bench.running.local import LocalPool
from bench.running.options import Options
from bench.running.runner import Runner
from bench.runs import folder as files
from bench.runs.lock import run_lock
from bench.runs.record import Record
from methods.errors import UserError
from tests.running.tiny import plan, wait_until


@pytest.fixture(scope="module")
def specs():
    return plan("randomnas", "0,1,2,3,4")


@pytest.fixture
def work(monkeypatch):
    """Stands in for the worker process: it takes the lock, calls `work.during`, and finishes the run."""

    def launch(spec, folder, checkpoint_seconds, listener, should_stop):
        folder.mkdir(exist_ok=True)
        try:
            with run_lock(folder, timeout=0):
                if finished := files.finished_record(folder):
                    return finished
                launch.done.append(spec.seed)
                launch.devices.append(spec.device)
                launch.during(spec, should_stop)
                result = Record.begun(spec, status="unfinished" if should_stop() else "finished")
                files.write_record(folder, result)
                return result
        except Timeout:
            return None

    launch.done, launch.devices, launch.during = [], [], lambda spec, should_stop: None
    monkeypatch.setattr("bench.running.local.run_in_process", launch)
    return launch


def run(specs, out, **options):
    with Runner(Options(out, **{"device": "cpu", "jobs": 1, "mlflow": False, "progress": False} | options)) as runner:
        return runner.run(specs)


def statuses(results):
    return [result.status for result in results]


def test_shards_do_each_run_once_and_a_rerun_does_none(specs, work, tmp_path):
    assert [[each.seed for each in run(specs, tmp_path, shard=f"{i}/2")] for i in (0, 1)] == [[0, 2, 4], [1, 3]]
    assert run(specs, tmp_path, shard="7/8") == []
    assert statuses(run(specs, tmp_path)) == ["finished"] * 5
    assert work.done == [0, 2, 4, 1, 3]


def test_two_commands_share_the_runs_and_each_gets_all_results(specs, work, tmp_path):
    both_at_work = threading.Barrier(2, timeout=60)
    work.during = lambda spec, should_stop: len(work.done) <= 2 and both_at_work.wait()
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(lambda _: run(specs, tmp_path), range(2))
    assert statuses(first) == statuses(second) == ["finished"] * 5
    assert sorted(work.done) == [0, 1, 2, 3, 4]


def test_the_time_limit_stops_the_run_and_starts_no_other(specs, work, tmp_path):
    with Runner(Options(tmp_path, "cpu", jobs=1, time_limit=3600, mlflow=False, progress=False)) as runner:
        work.during = lambda spec, should_stop: setattr(runner, "deadline", runner.deadline - 2000)
        assert statuses(runner.run(specs)) == ["finished"] + ["unfinished"] * 4
    assert work.done == [0, 1]


def test_an_error_in_any_slot_stops_the_others(tmp_path):
    def fail_in_the_last(slot):
        if slot == 1:
            raise UserError("wrong")
        wait_until(runner.should_stop, 30)
        stopped.append(slot)

    stopped = []
    with Runner(Options(tmp_path, "cpu", mlflow=False)) as runner, pytest.raises(UserError):
        runner.in_slots(fail_in_the_last, 2)
    assert stopped == [0]


def test_a_run_that_meets_a_fault_of_the_machine_does_not_stop_the_others(specs, work, tmp_path):
    (tmp_path / specs[1].folder_name).write_text("a file in the folder's place")
    results = run(specs[:3], tmp_path)
    assert statuses(results) == ["finished", "unfinished", "finished"]
    assert specs[1].folder_name in results[1].error


def test_runs_are_spread_over_the_cards(specs, work, tmp_path, monkeypatch):
    monkeypatch.setattr("bench.running.local.usable_cards", lambda: [0, 2])
    assert LocalPool("cuda", Options(tmp_path)).slots(1) == 2
    assert LocalPool("cuda:1", Options(tmp_path, gpus_per_run=0.3)).slots(1) == 3
    pool = LocalPool("cuda", Options(tmp_path, gpus_per_run=0.5))
    for slot in range(pool.slots(1)):
        pool.launch(specs[slot], tmp_path / str(slot), slot, print, lambda: False)
    assert work.devices == ["cuda:0", "cuda:2", "cuda:0", "cuda:2"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"jobs": 0}, "--jobs 0"),
        ({"shard": "2/2"}, "from 0 to N-1"),
        ({"shard": "half"}, "not a shard"),
        ({"time_limit": 0}, "leaves no time"),
        ({"checkpoint_seconds": float("nan")}, "not a time"),
        ({"gpus_per_run": 0}, "not a share"),
        ({"gpus_per_run": 2}, "not a share"),
        ({"gpus_per_run": 0.5}, "use the CPU"),
    ],
)
def test_wrong_options_are_refused_before_anything_is_written(specs, tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        run(specs, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_an_output_folder_that_cannot_be_made_is_refused(specs, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="Choose another --out"):
        run(specs, tmp_path / "file" / "out")
