import io
import os
import subprocess
import sys
import tarfile
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from bench.fetching import transfer
from bench.fetching.downloads import fetch_all, read_published, unpack
from methods.errors import UserError

CONTENT = bytes(range(256)) * 1000
PIECE = 2**15


def left_behind(folder):
    return sorted(path.name for path in folder.iterdir() if path.suffix != ".lock")


def test_a_file_is_fetched_once_with_progress_on_standard_error(server, data_folder, capsys):
    file = server.publish("[b]list.txt", CONTENT)
    server.files["%5Bb%5Dlist.txt"] = CONTENT
    assert read_published(file) == read_published(file) == CONTENT
    assert len(server.requests) == 1
    assert left_behind(data_folder) == ["[b]list.txt"]
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "Downloading [b]list.txt" in printed.err


@pytest.mark.parametrize("compresses", [False, True])
def test_a_download_continues_however_often_it_breaks_off(server, data_folder, compresses):
    content = np.random.default_rng(0).bytes(10 * PIECE)
    server.cut_after, server.compresses = PIECE, compresses
    assert read_published(server.publish("list.txt", content)) == content
    assert server.starts == list(range(0, 10 * PIECE, PIECE))
    assert left_behind(data_folder) == ["list.txt"]


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_later_command_continues_a_download_that_was_given_up(server, honours_ranges):
    file = server.publish("list.txt", CONTENT)
    server.cut_at, server.honours_ranges = 3 * PIECE, honours_ranges
    with pytest.raises(UserError, match=rf"interrupted\. Try again to continue after the {3 * PIECE:,} bytes"):
        read_published(file)
    assert not file.path.exists()
    server.cut_at, server.starts = None, []
    assert read_published(file) == CONTENT
    assert server.starts == [3 * PIECE]


def test_a_busy_server_is_asked_again_for_as_long_as_bytes_arrive_in_between(server):
    server.cut_after, server.statuses = PIECE, [503, 429, None] * 8
    assert read_published(server.publish("list.txt", CONTENT)) == CONTENT
    assert not server.statuses


def test_the_pauses_grow_and_end(server, monkeypatch):
    pauses = []
    monkeypatch.setattr(transfer, "PAUSES_SECONDS", (1, 4))
    monkeypatch.setattr(transfer, "time", SimpleNamespace(sleep=pauses.append))
    server.statuses = [503] * 9
    with pytest.raises(UserError, match=r"refused \(503"):
        read_published(server.publish("list.txt", CONTENT))
    assert (pauses, len(server.requests)) == ([1, 4], 3)


def test_the_next_address_continues_what_a_mirror_began(server):
    mirrors = (server.address("gone"), server.publish("forged", CONTENT[::-1]).url, server.publish("copy", CONTENT).url)
    server.cut_after, server.statuses = 4 * PIECE, [None] * 4 + [503]
    assert read_published(replace(server.publish("list.txt", CONTENT), mirrors=mirrors)) == CONTENT
    assert server.requests == ["gone", "forged", "forged", "copy", "copy", "list.txt"]
    assert server.starts[-1] == 4 * PIECE


@pytest.mark.parametrize("left", [b"", CONTENT[:9], b"damaged", CONTENT, CONTENT[::-1], CONTENT * 2], ids=len)
def test_whatever_a_killed_process_left_the_right_file_arrives(server, data_folder, left):
    (data_folder / ".list.txt.download").write_bytes(left)
    assert read_published(server.publish("list.txt", CONTENT)) == CONTENT
    assert left_behind(data_folder) == ["list.txt"]


def test_a_refused_range_does_not_pass_for_a_whole_file(server, data_folder):
    (data_folder / ".list.txt.download").write_bytes(CONTENT[:9])
    server.statuses = [416]
    assert read_published(server.publish("list.txt", CONTENT)) == CONTENT


def test_a_wrong_file_that_arrives_in_pieces_is_not_fetched_for_ever(server):
    file = server.publish("list.txt", CONTENT)
    server.files["list.txt"], server.cut_after = CONTENT[::-1], PIECE
    with pytest.raises(UserError, match="published checksum"):
        read_published(file)
    assert server.starts.count(0) == 2


def test_a_download_with_another_checksum_is_discarded(server, data_folder):
    file = server.publish("list.txt", CONTENT)
    server.files["list.txt"] = b"<html>Sign in to the network</html>"
    with pytest.raises(UserError, match="published checksum"):
        read_published(file)
    assert left_behind(data_folder) == []


def test_no_network_names_every_missing_file_its_address_and_its_place(server, data_folder):
    held, *missing = (server.publish(name, CONTENT) for name in ("held.txt", "one.txt", "two.txt"))
    held.path.write_bytes(CONTENT)
    server.shutdown()
    server.server_close()
    with pytest.raises(UserError, match="no network") as caught:
        fetch_all([held, *missing])
    assert all(text in str(caught.value) for text in (str(data_folder), *(file.url for file in missing)))
    assert held.name not in str(caught.value)


def test_a_silent_server_is_given_up(server, monkeypatch):
    monkeypatch.setattr(transfer, "TIMEOUT_SECONDS", 0.05)
    given_up = threading.Event()
    server.before_answer, server.cut_at = lambda: given_up.wait(10), 0
    with pytest.raises(UserError, match="cannot be reached"):
        read_published(server.publish("list.txt", CONTENT))
    given_up.set()


def test_a_corrupt_file_is_named_and_left_alone(server):
    file = server.publish("list.txt", CONTENT)
    file.path.write_bytes(b"edited")
    with pytest.raises(UserError, match=r"list\.txt is corrupt.*Delete it"):
        read_published(file)
    assert (file.path.read_bytes(), server.requests) == (b"edited", [])


def test_a_data_folder_that_cannot_be_made_is_named(server, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("OGLBENCH_DATA", str(tmp_path / "file" / "data"))
    with pytest.raises(UserError, match=r"Cannot write to the data folder.*OGLBENCH_DATA"):
        read_published(server.publish("list.txt", CONTENT))


def test_processes_that_fetch_at_once_share_one_download(server):
    file = server.publish("list.txt", CONTENT)
    all_started = threading.Event()
    server.before_answer = lambda: all_started.wait(30)
    script = f"from bench.fetching.downloads import *; print(flush=True); print(len(read_published({file!r})))"
    processes = [subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    all_started.set()
    assert [int(process.communicate()[0]) for process in processes] == [len(CONTENT)] * 2
    assert server.requests == ["list.txt"]


def write_archive(path, members):
    with tarfile.open(path, "w:gz") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
                tar.addfile(member)
            else:
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    return path


def test_unpacking_follows_no_path_and_takes_only_the_wanted_files(tmp_path, data_folder):
    members = {"../outside/a": b"1", f"{tmp_path}/b": b"2", "../stray": b"3"}
    unpack(write_archive(tmp_path / "set.tar.gz", members), data_folder / "set", ["a", "b"])
    assert {path.name: path.read_bytes() for path in (data_folder / "set").iterdir()} == {"a": b"1", "b": b"2"}
    assert (left_behind(tmp_path), left_behind(data_folder)) == (["set.tar.gz"], ["set"])


def test_a_link_does_not_count_as_a_file(tmp_path, data_folder):
    archive = write_archive(tmp_path / "set.tar.gz", {"set/a": b"1", "set/b": "a"})
    with pytest.raises(UserError, match="lacks b"):
        unpack(archive, data_folder / "set", ["a", "b"])


@pytest.mark.parametrize(
    "damage", [lambda raw: raw[:-2000], lambda raw: raw[:5000] + b"flipped!" + raw[5008:], lambda raw: b"<html>"]
)
def test_nothing_is_kept_from_a_damaged_archive(tmp_path, data_folder, damage):
    archive = write_archive(tmp_path / "set.tar.gz", {"set/a": os.urandom(50_000)})
    archive.write_bytes(damage(archive.read_bytes()))
    with pytest.raises(UserError, match="corrupt or incomplete"):
        unpack(archive, data_folder / "set", ["a"])
    assert left_behind(data_folder) == []
