import json

from typer.testing import CliRunner

from bench.cli.data import app
from bench.spaces.nb201.architecture import ALL, to_string
from bench.spaces.nb201.tables import EXTRACT
from methods.errors import UserError


def states():
    document = json.loads(CliRunner().invoke(app, ["status", "--json"]).stdout)
    return {item: holding["state"] for item, holding in document["items"].items()}


def test_status_neither_downloads_nor_writes(server, data_folder):
    (data_folder / "cifar-100-python.tar.gz").touch()
    expected = {"digits": "ready", "cifar10": "missing", "cifar100": "packed", "imagenet16": "missing"}
    assert states() == expected | {"table": "missing", "macro": "missing", "darts": "missing"}
    assert (server.requests, len(list(data_folder.iterdir()))) == ([], 1)


def test_status_follows_a_fetch_and_later_damage(server):
    content = json.dumps({to_string(ALL[0]): {"val_acc_200": 1, "test_acc_200": 2}}).encode()
    for name, file in EXTRACT.items():
        EXTRACT[name] = server.publish(file.name, content)
    result = CliRunner().invoke(app, ["fetch", "table", "--json"])
    assert list(json.loads(result.stdout)["items"]) == ["table"]
    assert "Downloading" in result.stderr
    assert states()["table"] == "ready"
    EXTRACT["cifar100"].path.write_bytes(content[:-1])
    assert states()["table"] == "corrupt"


def test_an_unknown_item_is_found_before_any_download(server):
    error = CliRunner().invoke(app, ["fetch", "table", "cifar-100"]).exception
    assert isinstance(error, UserError)
    assert "Did you mean 'cifar100'" in str(error)
    assert server.requests == []


def test_a_folder_name_is_printed_as_it_is(tmp_path, monkeypatch):
    monkeypatch.setenv("OGLBENCH_DATA", str(tmp_path / "[bold]data"))
    assert str(tmp_path / "[bold]data") in CliRunner().invoke(app, ["status"]).stdout


def test_default_fetch_checks_the_real_files_at_hand(real_data, server):
    items = json.loads(CliRunner().invoke(app, ["fetch", "--json"]).stdout)["items"]
    assert {item: holding["state"] for item, holding in items.items()} == {"cifar10": "ready", "table": "ready"}
    assert server.requests == []
