"""`hybrid-es serve`, as a process."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import closing

import httpx
import psutil
import pytest

from scripts.service_process import Client, serving
from tests.service.support import READ, WRITE, bearer, head
from tests.support import PETS, eventually


@pytest.fixture
def env(tmp_path):
    others = {name: value for name, value in os.environ.items() if not name.startswith("HYBRID_ES_")}
    return {**others, "HYBRID_ES_DATA_DIR": str(tmp_path)}


def refuses_connections(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def test_by_default_it_listens_on_loopback_and_an_interrupt_ends_it_quietly(pets, create, env, capfd):
    create(None, PETS[:1], name="more")
    with serving("pets", "more", env=env) as (process, port), closing(Client(port, "")) as call:
        assert call("/ready") == (200, {"status": "ready"})
        assert [len(call(f"/indexes/{n}/search", {"query": "cat"})[1]["hits"]) for n in ("pets", "more")] == [4, 1]
        sockets = psutil.Process(process.pid).net_connections()
        assert [tuple(one.laddr) for one in sockets if one.status == psutil.CONN_LISTEN] == [("127.0.0.1", port)]
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert capfd.readouterr().err == ""


def test_a_write_in_progress_outlives_sigterm_and_no_key_is_logged(pets, env, capfd):
    body = b'{"documents": [{"id": "owl", "text": "An owl hoots."}]}'
    with (
        serving("pets", "--access-log", env={**env, "HYBRID_ES_WRITE_KEY": WRITE}) as (process, port),
        socket.create_connection(("127.0.0.1", port), 60) as connection,
    ):
        connection.sendall(head("/indexes/pets/documents", len(body), "expect: 100-continue"))
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        process.terminate()
        eventually(lambda: refuses_connections(port))
        connection.sendall(body)
        assert connection.recv(12) == b"HTTP/1.1 200"
        assert process.wait(60) == 0
    assert "owl" in pets.get(["owl"])
    logged = "".join(capfd.readouterr())
    assert "POST /indexes/pets/documents" in logged
    assert WRITE not in logged


def test_several_workers_share_one_folder(create, url, name, env):
    index = create(url, PETS)
    env |= {"HYBRID_ES_READ_KEY": READ, "HYBRID_ES_WRITE_KEY": WRITE, "HYBRID_ES_URL": url or ""}
    with serving(name, "--workers", 2, env=env) as (process, port):
        parent, clients = psutil.Process(process.pid), {}

        def reach_both_workers():
            (call := Client(port, WRITE))("/health")
            for worker in parent.children():
                if any(one.raddr and one.laddr.port == port for one in worker.net_connections()):
                    clients.setdefault(worker, call)
            if call not in clients.values():
                call.close()
            return len(clients) == 2

        eventually(reach_both_workers, 120)
        first, second = clients.values()
        for id, writer, reader in (("owl", first, second), ("lighthouse", second, first)):
            assert writer(f"/indexes/{name}/documents", {"documents": [{"id": id, "text": id}]})[0] == 200
            body = {"query": id, "legs": ["dense"], "size": 1}
            eventually(lambda: reader(f"/indexes/{name}/search", body)[1]["hits"][0]["id"] == id)  # noqa: B023
        metrics = httpx.get(f"http://127.0.0.1:{port}/metrics", headers=bearer(READ)).text
        assert 'hybrid_es_requests_total{route="add",status="200"} 2.0' in metrics
    assert process.returncode == 0
    assert not any(worker.is_running() for worker in clients)
    index.sync()
    assert index.status(verify=True).differences == []


@pytest.mark.parametrize("workers", [1, 2])
def test_a_missing_index_ends_it_with_the_cause(cli, workers, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # this process keeps its own handlers
    result = cli("serve", "absent", "--port", 0, "--workers", workers)
    assert (result.exit_code, '"absent"' in result.stderr, "Serving" in result.stderr) == (1, True, False)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "example.test"])
def test_without_keys_it_will_not_leave_loopback(cli, host, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It tried to listen."))
    result = cli("serve", "absent", "--host", host)
    assert (result.exit_code, "listens only on loopback" in result.stderr) == (1, True)


def test_a_port_in_use_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("serve", "absent", "--port", port := taken.getsockname()[1])
    assert (result.exit_code, f"Cannot listen on 127.0.0.1, port {port}" in result.stderr) == (1, True)


def test_a_missing_extra_names_its_install_command(env):
    code = "import sys; sys.modules['uvicorn'] = None; from hybrid_es.cli import main; main()"
    ended = subprocess.run([sys.executable, "-c", code, "serve", "pets"], env=env, capture_output=True, text=True)
    assert (ended.returncode, "pip install 'hybrid-es[serve]'" in ended.stderr) == (1, True)
