"""`otelbridge serve` itself, over its sockets."""

import gzip
import socket
import ssl
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from random import Random

import grpc
import pytest
import urllib3
from google.protobuf import json_format
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from otelbridge.errors import SettingError
from otelbridge.live.serve.access import Access, Address, read_tokens
from otelbridge.live.serve.over_http import HttpListener
from tests.claude import Transcript
from tests.receivers import Certificates, Reply, parse_json, receiver, spans_of
from tests.serve.support import EXPORT, NUMBER, kind_of, records_of, records_under, request, serving, wait_for
from tests.serve.test_sessions import OTHER, turn
from tests.support import SAMPLE, run
from tests.watch.support import essence, replayed

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="signals")

TOKEN = "made-up" + "-token"
BEARER = f"Bearer {TOKEN}"
QUICK = "--reorder-wait", "0.2", "--stale-after", "0"
LIMIT = 6 << 20


@pytest.fixture(scope="module")
def backend():
    with receiver("http/protobuf") as running:
        yield running


@pytest.fixture(scope="module")
def server(tmp_path_factory, backend):
    home, env = tmp_path_factory.mktemp("home"), {"OTELBRIDGE_SERVE_TOKEN": f"another\n{TOKEN}\n"}
    with serving(home, backend.endpoint, *QUICK, "--max-request-mib", LIMIT >> 20, env=env) as running:
        yield running


def export(address, payload, token=BEARER, method=EXPORT, credentials=None, **options):
    channel = grpc.secure_channel(address, credentials) if credentials else grpc.insecure_channel(address)
    with channel:
        metadata = [("authorization", token)] if token else []
        return channel.unary_unary(method)(payload, metadata=metadata, timeout=30, **options)


def code_of(*arguments, **options):
    with pytest.raises(grpc.RpcError) as caught:
        export(*arguments, **options)
    return caught.value.code().name


def raw(server, head):
    """The first line of the answer to a request whose body is never sent."""
    with socket.create_connection(Address.parse(server.http, ""), timeout=10) as connection:
        connection.sendall(
            f"POST /v1/logs HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n{head}\r\n\r\n".encode()
        )
        return connection.recv(4096).decode().splitlines()[0]


WAYS = {
    "grpc": lambda server, message: export(server.grpc, message.SerializeToString()),
    "grpc gzip": lambda server, message: export(
        server.grpc, message.SerializeToString(), compression=grpc.Compression.Gzip
    ),
    "protobuf": lambda server, message: server.post(message.SerializeToString(), authorization=BEARER),
    "deflate": lambda server, message: server.post(
        zlib.compress(message.SerializeToString()), authorization=BEARER, content_encoding="deflate"
    ),
    "json gzip chunked": lambda server, message: server.post(
        (gzip.compress(half) for half in halves(json_format.MessageToJson(message).encode())),
        authorization=BEARER,
        content_type="application/json; charset=utf-8",
        content_encoding="gzip",
    ),
}


def halves(data):
    return data[: len(data) // 2], data[len(data) // 2 :]


@pytest.mark.parametrize("way", WAYS)
def test_every_way_in_takes_a_long_line(server, backend, tmp_path, way):
    log = Transcript(f"{OTHER[:-1]}{list(WAYS).index(way)}")
    log.user("x" * 4_400_000)
    records = records_of(path := turn(log, "one").save(tmp_path))
    records[1] = records[1][0], records[1][1].encode()
    backend.requests.clear()
    WAYS[way](server, request(records))
    wait_for(lambda: "session" in map(kind_of, backend.spans))
    assert essence(backend.spans) == essence(replayed(path))


@pytest.mark.parametrize(
    ("status", "body", "headers"),
    [
        (200, b"", {}),
        (400, b"\xff\xff", {}),
        (400, b"{", {"content_type": "application/json"}),
        (400, b"plain", {"content_encoding": "gzip"}),
        (400, gzip.compress(b"")[:-3], {"content_encoding": "gzip"}),
        (401, b"", {"authorization": "Bearer wrong"}),
        (401, b"", {"authorization": f"Basic {TOKEN}"}),
        (401, b"", {"authorization": "Bearer é"}),
        (403, b"", {"origin": "http://127.0.0.1"}),
        (413, bytes(LIMIT + 1), {}),
        (413, gzip.compress(bytes(LIMIT + 1)), {"content_encoding": "gzip"}),
        (415, b"", {"content_type": "text/plain"}),
        (415, b"", {"content_encoding": "br"}),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value),
)
def test_http_statuses(server, status, body, headers):
    response = server.post(body, **{"authorization": BEARER, **headers})
    assert response.status == status
    if response.headers["content-type"] == "application/json":
        assert response.json()["message"]
    else:
        assert bool(Status.FromString(response.data).message) == (status != 200)


def test_a_head_is_judged_before_its_body_comes(server):
    assert "401" in raw(server, "Content-Length: 1000\r\nExpect: 100-continue")
    assert "413" in raw(server, f"Authorization: {BEARER}\r\nContent-Length: {10**12}")
    assert "411" in raw(server, f"Authorization: {BEARER}")
    assert "400" in raw(server, f"Authorization: {BEARER}\r\nContent-Length: -1")
    assert "100" in raw(server, f"Authorization: {BEARER}\r\nContent-Length: 2\r\nExpect: 100-continue")


def test_grpc_codes(server):
    assert code_of(server.grpc, b"", token=None) == "UNAUTHENTICATED"
    assert (
        code_of(server.grpc, b"", token="Bearer x", method="/otelbridge.v1.IngestService/Resume")
        == "UNAUTHENTICATED"
    )
    assert code_of(server.grpc, b"\xff\xff") == "INVALID_ARGUMENT"
    assert code_of(server.grpc, bytes(LIMIT + 1)) == "RESOURCE_EXHAUSTED"
    assert code_of(server.grpc, bytes(LIMIT + 1), compression=grpc.Compression.Gzip) == "RESOURCE_EXHAUSTED"
    assert code_of(server.grpc, b"", method=EXPORT.replace("Logs", "Trace")) == "UNIMPLEMENTED"


def test_health_is_open_and_metrics_are_not(server):
    assert export(server.grpc, b"", None, "/grpc.health.v1.Health/Check") == b"\x08\x01"
    paths = "/healthz", "/readyz", "/metrics", "/v1/logs", "/../serve.log"
    assert [server.call("GET", path).status for path in paths] == [200, 200, 401, 405, 404]
    before = server.counts(authorization=BEARER)
    server.post(b"")
    after = server.counts(authorization=BEARER)
    assert after["requests unauthenticated"] == before["requests unauthenticated"] + 1
    assert 0 < after["inbox_bytes"] < after["inbox_limit_bytes"]
    assert TOKEN not in server.log.read_text()


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_what_was_acknowledged_survives(tmp_path, end):
    records = records_under(SAMPLE)
    first, second = records[:20], records[20:]
    with (
        receiver("http/protobuf") as backend,
        serving(tmp_path, backend.endpoint, "--reorder-wait=1") as server,
    ):
        assert server.post(request(first).SerializeToString()).status == 200
        wait_for(lambda: backend.spans and not server.counts()["outbox_spans"])
        assert server.post(request(second[3:]).SerializeToString()).status == 200
        getattr(server, end)()
        assert "session" not in map(kind_of, backend.spans)
        server.start("--stale-after=0")
        assert server.post(request(first + second[:3]).SerializeToString()).status == 200
        wait_for(lambda: "session" in map(kind_of, backend.spans))
        assert essence(backend.spans) == essence(replayed(SAMPLE))


def test_it_pushes_back_while_the_backend_is_down_and_then_recovers(tmp_path):
    (tmp_path / "config.toml").write_text("outbox_mib = 0.001")
    flags = *QUICK, "--inbox-mib=1", "--config", tmp_path / "config.toml"
    with (
        receiver("http/protobuf", default=Reply("busy")) as backend,
        serving(tmp_path, backend.endpoint, *flags) as server,
    ):
        server.post(request(records_under(SAMPLE)).SerializeToString())
        wait_for(lambda: server.counts()["outbox_spans"])
        other = turn(Transcript(OTHER), "one").save(tmp_path)
        server.post(request(records_of(other)).SerializeToString())
        wait_for(lambda: "outbox" in server.log.read_text())
        filler = [({"log.file.path": "/filler", NUMBER: 1}, Random(1).randbytes(1_100_000))]
        payload = request(filler).SerializeToString()
        assert server.post(payload).status == 200
        response = server.post(payload)
        assert (response.status, response.headers["retry-after"]) == (503, "2")
        assert server.call("GET", "/readyz").status == 503
        with pytest.raises(grpc.RpcError) as caught:
            export(server.grpc, payload)
        assert caught.value.code().name == "UNAVAILABLE"
        status = Status.FromString(dict(caught.value.trailing_metadata())["grpc-status-details-bin"])
        assert RetryInfo.FromString(status.details[0].value).retry_delay.seconds == 2
        backend.default = Reply()
        wait_for(lambda: list(map(kind_of, backend.spans)).count("session") == 2)
        wait_for(lambda: server.call("GET", "/readyz").status == 200)
    assert essence(backend.spans) == essence(replayed(SAMPLE, other))


def test_a_connection_that_never_finishes_its_head_is_closed(rig, monkeypatch):
    monkeypatch.setattr("otelbridge.live.serve.over_http._LONGEST_SILENCE", 0.2)
    listener = HttpListener(Address("127.0.0.1", 0), Access(), rig.intake, LIMIT, str, bytes)
    listener.start()
    with socket.create_connection(listener.address, timeout=30) as connection:
        connection.sendall(b"POST /v1/logs HTTP/1.1\r\n")
        assert connection.recv(100) == b""
    listener.stop(5)


def test_client_certificates(tmp_path, backend):
    tls = Certificates(tmp_path)
    flags = "--tls-cert", tls.server, "--tls-key", tls.server_key, "--tls-client-ca", tls.ca
    with serving(tmp_path, backend.endpoint, *flags) as server:
        url, ca = f"https://{server.http}/healthz", tls.ca.read_bytes()
        with urllib3.PoolManager(ca_certs=tls.ca, cert_file=tls.client, key_file=tls.client_key) as pool:
            assert pool.request("GET", url).status == 200
        with pytest.raises((urllib3.exceptions.HTTPError, ssl.SSLError)):
            urllib3.PoolManager(ca_certs=tls.ca, retries=False).request("GET", url)
        known = grpc.ssl_channel_credentials(ca, tls.client_key.read_bytes(), tls.client.read_bytes())
        assert export(server.grpc, b"", None, credentials=known) == b""
        assert code_of(server.grpc, b"", None, credentials=grpc.ssl_channel_credentials(ca)) == "UNAVAILABLE"


@pytest.mark.parametrize("text", ["0.0.0.0:4327", "[::]:4327", "192.0.2.1:1", "localhost.example:1"])
def test_any_other_address_needs_protection(tmp_path, text):
    """Only the check runs: nothing is bound."""
    addresses, tls = [Address.parse("4327", ""), Address.parse(text, "")], Certificates(tmp_path)
    for access in Access(), Access((), tls.server, tls.server_key):
        with pytest.raises(SettingError, match="not a loopback address"):
            access.check(addresses)
    for access in (
        Access(("t",)),
        Access((), tls.server, tls.server_key, tls.ca),
        Access(allow_unauthenticated=True),
    ):
        access.check(addresses)
    Access().check([Address.parse(text, "") for text in (":1", "localhost:1", "[::1]:1", "127.0.0.1:0")])


def test_an_empty_token_is_a_mistake(tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbf secret \r\n")
    assert read_tokens(tmp_path / "token", None) == ("secret",)
    with pytest.raises(SettingError, match="no token"):
        read_tokens(None, " ")


def test_faults_at_start_up_are_one_line(server, backend, tmp_path):
    def fails(*flags):
        done = run(tmp_path, "serve", "--endpoint", backend.endpoint, *flags)
        assert len(done.stderr.splitlines()) == 1, done.stderr
        return done.returncode, done.stderr

    state = server.home / ".local" / "state" / "otelbridge" / "serve"
    for flags, status, words in [
        (("--grpc", server.grpc), 1, "cannot listen"),
        (("--http", server.http), 1, "cannot listen"),
        (("--http", "0", "--state-dir", state), 1, "another otelbridge serve"),
        (("--http", "http://localhost"), 2, "HOST:PORT"),
        (("--http", "0", "--token-file", tmp_path / "none"), 2, "No such file"),
        (("--http", "0", "--tls-cert", server.log, "--tls-key", server.log), 2, "PEM"),
    ]:
        returned, message = fails(*flags)
        assert returned == status and words in message


def test_it_can_write_to_a_file(tmp_path):
    output = tmp_path / "spans.jsonl"
    with serving(tmp_path, None, *QUICK, "--output", output) as server:
        server.post(request(records_under(SAMPLE)).SerializeToString())
        wait_for(lambda: server.counts()["spans_sent"] == len(replayed(SAMPLE)))
    spans = [span for line in output.read_text().splitlines() for span in spans_of(parse_json(line))]
    assert essence(spans) == essence(replayed(SAMPLE))


def test_close_on_stop_leaves_nothing_open(tmp_path):
    with (
        receiver("http/protobuf") as backend,
        serving(tmp_path, backend.endpoint, "--close-on-stop") as server,
    ):
        server.post(request(records_under(SAMPLE)).SerializeToString())
        server.stop()
    assert essence(backend.spans) == essence(replayed(SAMPLE))
    assert "session" in map(kind_of, backend.spans)


def test_many_senders_at_once(tmp_path, backend):
    payloads = [request([record]).SerializeToString() for record in records_under(SAMPLE)] * 2
    backend.requests.clear()
    with serving(tmp_path, backend.endpoint, "--stale-after=0", "--reorder-wait=2") as own:
        with ThreadPoolExecutor(12) as pool:
            assert {response.status for response in pool.map(own.post, payloads)} == {200}
        wait_for(lambda: "session" in map(kind_of, backend.spans))
        assert own.counts()["records accepted"] == own.counts()["records repeated"] == len(payloads) / 2
    assert essence(backend.spans) == essence(replayed(SAMPLE))
