"""`facegate serve --workers 2`. Consecutive connections reach different workers."""

import socket
import ssl
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.api.test_events import messages
from tests.api.test_webhooks import settled, subscribe
from tests.certificates import issue
from tests.commands.test_serve import one_line
from tests.durability.consistency import assert_consistent
from tests.durability.test_kills import is_running
from tests.generated_faces import face
from tests.receivers import Receiver
from tests.servers import Server, eventually, expect


@pytest.fixture(scope="module")
def kept_server(tmp_path_factory):
    yield (server := Server(tmp_path_factory.mktemp("workers")))
    server.stop()


@pytest.fixture
def server(kept_server):
    """Workers start slowly, so the tests share them until one stops the server."""
    if not kept_server.process or kept_server.process.poll() is not None:
        kept_server.launch("serve", "--port", "0", "--workers", "2").await_ready()
    return kept_server


def workers_of(server):
    """In the order of their numbers."""
    return sorted(psutil.Process(server.process.pid).children(), key=lambda process: process.cmdline()[-3:-2])


def at_each_worker(site):
    """Two clients with the site's key, whose open connections are to different workers."""
    clients = [site.server.site(site.gallery, site.key) for _ in range(2)]
    for client in clients:
        client.read("/healthz")
    return clients


def metric(site, name, **labels):
    families = text_string_to_metric_families(site.read("/metrics").decode())
    [value] = [each.value for family in families for each in family.samples if each[:2] == (name, labels)]
    return value


def test_connections_are_dealt_in_turn(site):
    clients = at_each_worker(site)
    streams = [client.get("/healthz").extensions["network_stream"] for client in clients]
    ports = {stream.get_extra_info("client_addr")[1] for stream in streams}
    for worker in workers_of(site.server):
        assert len(ports & {each.raddr.port for each in worker.net_connections() if each.raddr}) == 1


def test_workers_agree_and_their_metrics_add_up(site):
    one, other = at_each_worker(site)
    before = metric(one, "facegate_decisions_total", decision="match")
    with other.stream("GET", "/v1/events/stream") as live:
        one.enrol("ann", face(0))
        assert next(messages(live))["event"] == "subject.enrolled"
    one, other = at_each_worker(site)
    assert [client.who(face(0, 1)) for client in (one, other, other)] == ["ann"] * 3
    assert [metric(client, "facegate_decisions_total", decision="match") for client in (one, other)] == [before + 3] * 2
    assert all(metric(one, "process_resident_memory_bytes", worker=number) > 2**25 for number in "01")


def test_a_rate_limit_holds_for_the_whole_server(site):
    clients = at_each_worker(site.with_key("identify", rate_limit=1))
    assert [client.get("/v1/whoami").status_code for client in clients] == [200, 429]


def test_a_job_and_a_message_each_run_once(site):
    site.enrol("ann", face(0))
    with Receiver() as receiver:
        _, path = subscribe(site, receiver, "job.queued")
        jobs = [expect(client.post("/v1/train", json={"method": "template"}), 202) for client in at_each_worker(site)]
        assert [job["attempts"] for job in site.await_jobs()] == [1, 1]
        assert [each["attempts"] for each in settled(site, path)] == [1, 1]
    assert len(receiver.received) == 2
    assert [site.server.log.count(f'"Job started", "job_id": {job["id"]}}}') for job in jobs] == [1, 1]


def test_a_dead_worker_is_replaced_and_the_other_serves_meanwhile(site):
    site.enrol("ann", face(0))
    site.who(face(0, 1))
    matches = metric(site, "facegate_decisions_total", decision="match")
    (first := workers_of(site.server)[0]).kill()
    eventually(lambda: not first.is_running())
    site, _ = clients = at_each_worker(site)
    assert [client.who(face(0, 1)) for client in clients] == ["ann"] * 2

    assert site.train(method="template")["active"], "the replacement runs the jobs"
    assert metric(site, "facegate_worker_restarts_total") == 1
    assert metric(site, "facegate_decisions_total", decision="match") == matches + 2
    assert_consistent(site.server)


def test_sigterm_lets_a_request_finish_and_leaves_nothing_behind(server, site):
    workers, earlier_log = workers_of(server), server.log
    shared_folder = Path(workers[0].cmdline()[-4])
    site.enrol("ann", face(0))

    def is_refusing():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", urlsplit(server.url).port)) != 0

    def slowly():
        yield face(0, 1)[:100]
        at_each_worker(site)  # each has now had time to read what was sent before
        server.process.terminate()
        eventually(is_refusing)
        yield face(0, 1)[100:]

    assert site.who(slowly()) == "ann"
    assert server.process.wait() == 0
    assert not any(map(is_running, workers))
    assert not shared_folder.exists()
    assert '"error"' not in server.log.removeprefix(earlier_log)


def test_workers_serve_tls_share_a_postgres_and_end_with_a_killed_supervisor(own_server, postgres, tmp_path):
    files = issue(tmp_path / "tls")
    server = own_server(database_url=postgres.new_database(), workers=2, tls_cert=files.cert, tls_key=files.key).start()
    with pytest.raises(httpx.TransportError):
        httpx.get(server.url.replace("https", "http") + "/healthz", trust_env=False)
    httpx.get(f"{server.url}/healthz", verify=ssl.create_default_context(cafile=files.ca), trust_env=False)
    one, other = at_each_worker(server.site())
    one.enrol("ann", face(0))
    assert other.who(face(0, 1)) == "ann"
    assert '"error"' not in server.log
    workers = workers_of(server)
    server.kill()
    eventually(lambda: not any(map(is_running, workers)))


def test_a_failure_to_start_is_one_line(own_server):
    assert "postgresql://" in one_line(own_server(workers=2).command("serve", "--port", 0, database_url="mysql://db"))
