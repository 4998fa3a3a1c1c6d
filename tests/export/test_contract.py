"""What every network transport must do alike."""

import base64
import contextlib
import copy
import dataclasses
import select
import socket
import socketserver
import sys
import threading

import grpc
import pytest

from otelbridge.errors import SettingError
from otelbridge.export import exporter as exporter_module
from otelbridge.export.batch import MAX_BATCH_BYTES
from otelbridge.export.endpoint import parse_endpoint
from otelbridge.export.exporter import ONE_ATTEMPT, DeliveryError, Fault, Receipt, Retry, open_exporter
from otelbridge.export.settings import resolve_destination
from tests.export.batches import batch_of, exporter_to, names, send
from tests.receivers import Reply, closed_port, receiver

NAMES = [f"span {number:02} " + "x" * 100 for number in range(40)]


def failure(backend, batch=None, **options):
    with pytest.raises(DeliveryError) as caught:
        send(backend, batch, **options)
    assert str(caught.value).isprintable()
    return caught.value


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_batch_arrives_unchanged_with_its_headers(protocol, compression):
    batch = batch_of(["plain", "naïve 🙂", 'a "quote"\n'])
    environ = {"OTEL_EXPORTER_OTLP_COMPRESSION": compression, "OTEL_EXPORTER_OTLP_HEADERS": "X-Team=a%20b"}
    with receiver(protocol) as backend:
        assert send(backend, batch, headers=["X-Key=k=="], environ=environ) == Receipt(3, 0, "")
    [request] = backend.requests
    assert request.message.SerializeToString() == batch.payload
    assert (request.headers["x-team"], request.headers["x-key"]) == ("a b", "k==")
    assert request.headers["user-agent"].startswith("otelbridge-python/")
    if protocol != "grpc":
        assert request.path == "/v1/traces"
        assert request.headers.get("content-encoding", "none") == compression


def test_a_full_batch_needs_one_request(protocol):
    with receiver(protocol) as backend:
        assert send(backend, batch_of(["x" * (MAX_BATCH_BYTES // 2)] * 2)).accepted == 2
    assert len(backend.requests) == 1


def test_a_busy_receiver_is_retried_with_growing_jittered_pauses(protocol, pauses):
    with receiver(protocol, [Reply("busy")] * 7) as backend:
        assert send(backend, retry=Retry()) == Receipt(3)
    assert names(backend.spans) == ["a", "b", "c"]
    ceilings = [0.2, 0.4, 0.8, 1.6, 3.2, 5, 5]
    assert all(ceiling / 2 <= pause < ceiling for pause, ceiling in zip(pauses, ceilings, strict=True))


@pytest.mark.parametrize("outcome", ["busy", "throttled"])
def test_the_wait_that_a_receiver_asks_for_is_kept(protocol, pauses, outcome):
    with receiver(protocol, [Reply(outcome, retry_after=7)]) as backend:
        assert send(backend, retry=Retry()).accepted == 3
    [pause] = pauses
    assert 7 <= pause <= 7.2


def test_a_wait_beyond_the_budget_fails_at_once(protocol, pauses):
    with receiver(protocol, [Reply("throttled", retry_after=3600)]) as backend:
        error = failure(backend, retry=Retry())
    assert (error.fault, error.retry_after, pauses) == (Fault.RETRYABLE, 3600, [])
    assert "3600 s" in str(error)


def test_retrying_ends_with_the_budget(protocol, pauses):
    with receiver(protocol, default=Reply("busy")) as backend:
        assert failure(backend, retry=Retry()).fault is Fault.RETRYABLE
    assert 25 <= sum(pauses) < 30


def test_one_attempt_is_one_request(protocol):
    with receiver(protocol, [Reply("busy")]) as backend:
        error = failure(backend, retry=ONE_ATTEMPT)
    assert (error.fault, error.unsent, len(backend.requests)) == (Fault.RETRYABLE, (batch_of("abc"),), 1)


@pytest.mark.parametrize(
    ("outcome", "fault"),
    [
        ("invalid", Fault.REFUSED),
        ("broken", Fault.REFUSED),
        ("unauthenticated", Fault.CREDENTIALS),
        ("forbidden", Fault.CREDENTIALS),
        ("not found", Fault.ENDPOINT),
    ],
)
def test_other_faults_are_classified_and_not_retried(protocol, outcome, fault):
    with receiver(protocol, [Reply(outcome, "its own words")]) as backend:
        error = failure(backend, retry=Retry())
    assert (error.fault, len(backend.requests)) == (fault, 1)
    assert backend.endpoint in str(error)
    assert "its own words" in str(error)


def test_exhaustion_without_retry_info_is_final_over_grpc():
    with receiver("grpc", [Reply("throttled", "quota used up")]) as backend:
        assert failure(backend, retry=Retry()).fault is Fault.REFUSED
    assert len(backend.requests) == 1


def test_a_receivers_words_become_one_short_line_without_credentials(protocol):
    token = "tok" + "3n-of-the-test"
    with receiver(protocol, [Reply("unauthenticated", f"bad\r\n\x1b[2J{token} " + "z" * 2000)]) as backend:
        message = str(failure(backend, headers=[f"Authorization=Bearer {token}"]))
    assert "bad [2J*** zzz" in message
    assert len(message) < 500


@pytest.mark.parametrize(("rejected", "receipt"), [(2, (1, 2)), (0, (3, 0)), (99, (0, 3)), (-1, (3, 0))])
def test_partial_success_is_reported_and_not_retried(protocol, rejected, receipt):
    with receiver(protocol, [Reply(rejected=rejected, message="too\nold")]) as backend:
        assert send(backend, retry=Retry()) == Receipt(*receipt, "too old")
    assert len(backend.requests) == 1


def test_a_batch_that_is_too_large_is_halved_and_the_size_remembered(protocol):
    with receiver(protocol, max_bytes=1000) as backend, exporter_to(backend) as exporter:
        assert exporter.send(batch_of(NAMES)) == Receipt(40)
        backend.requests.clear()
        assert exporter.send(batch_of(NAMES)) == Receipt(40)
    assert all(request.accepted for request in backend.requests)
    assert names(backend.spans) == NAMES


@pytest.mark.skipif(sys.platform == "win32", reason="Wine sends a large message in parts, and gRPC aborts")
def test_grpcs_own_size_limit_halves_too():
    with receiver("grpc") as backend:
        assert send(backend, batch_of(["x" * 3_000_000] * 2)) == Receipt(2)
    assert len(backend.requests) == 2


def test_a_span_that_is_too_large_costs_only_itself(protocol):
    with receiver(protocol, max_bytes=1000) as backend:
        receipt = send(backend, batch_of(["a", "x" * 2000, "c"]))
    assert (receipt.accepted, receipt.rejected, names(backend.spans)) == (2, 1, ["a", "c"])
    assert "too large" in receipt.message


def test_halving_gives_up_where_nothing_fits(protocol):
    with receiver(protocol, max_bytes=1) as backend:
        assert failure(backend, batch_of(NAMES * 50)).fault is Fault.ENDPOINT
    assert len(backend.requests) < 100


def test_a_fault_between_halves_says_what_is_left(protocol):
    with receiver(protocol, [Reply(), Reply("busy")], max_bytes=2000) as backend:
        error = failure(backend, batch_of(NAMES))
        assert error.receipt == Receipt(10)
        for batch in error.unsent:
            send(backend, batch)
    assert names(backend.spans) == NAMES


def test_an_unreachable_endpoint_fails_within_seconds(protocol, pauses):
    with closed_port() as port:
        error = failure(None, endpoint=f"127.0.0.1:{port}", protocol=protocol, retry=Retry())
    assert error.fault is Fault.RETRYABLE
    assert "connection refused" in str(error)
    assert 1 < sum(pauses) < 3


def test_a_receiver_that_comes_up_late_gets_the_batch(protocol, pauses):
    with closed_port() as port:
        pass
    with contextlib.ExitStack() as stack:
        started = []
        exporter_module.time.sleep = lambda _: started.append(
            stack.enter_context(receiver(protocol, port=port))
        )
        assert send(None, endpoint=f"127.0.0.1:{port}", protocol=protocol, retry=Retry()).accepted == 3
    assert names(started[0].spans) == ["a", "b", "c"]


def test_a_silent_receiver_times_out(protocol):
    with receiver(protocol, [Reply("hang")]) as backend:
        error = failure(backend, environ={"OTEL_EXPORTER_OTLP_TIMEOUT": "200"})
    assert error.fault is Fault.RETRYABLE
    assert "timed out" in str(error)


def test_a_timeout_of_zero_means_no_limit(protocol):
    with receiver(protocol) as backend:
        assert send(backend, environ={"OTEL_EXPORTER_OTLP_TIMEOUT": "0"}).accepted == 3


def test_tls_needs_a_trusted_certificate(protocol, certificates):
    with receiver(protocol, tls=certificates) as backend:
        error = failure(backend)
        assert (error.fault, backend.requests) == (Fault.ENDPOINT, [])
        assert "OTEL_EXPORTER_OTLP_CERTIFICATE" in str(error)
        assert send(backend, environ=certificates.trust).accepted == 3


def test_tls_checks_the_host_name(protocol, certificates):
    impostor = copy.copy(certificates)
    impostor.server, impostor.server_key = certificates.client, certificates.client_key
    with receiver(protocol, tls=impostor) as backend:
        assert "not trusted" in str(failure(backend, environ=certificates.trust))


def test_a_client_certificate_is_presented(protocol, certificates):
    with receiver(protocol, tls=certificates, mutual=True) as backend:
        error = failure(backend, environ=certificates.trust)
        assert error.fault is not Fault.REFUSED
        assert "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE" in str(error)
        assert send(backend, environ=certificates.trust | certificates.identity).accepted == 3


@pytest.mark.parametrize("variable", ["CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"])
@pytest.mark.parametrize("exists", [True, False])
def test_an_unusable_certificate_file_is_named(protocol, certificates, tmp_path, variable, exists):
    file = tmp_path / "wrong.pem"
    if exists:
        file.write_text("not PEM")
    environ = certificates.trust | certificates.identity | {f"OTEL_EXPORTER_OTLP_{variable}": str(file)}
    with pytest.raises(SettingError, match=rf"OTEL_EXPORTER_OTLP_{variable}\b.*wrong\.pem"):
        exporter_to(None, endpoint="https://collector.invalid", protocol=protocol, environ=environ)


def test_tls_to_a_plain_port_gets_a_hint(protocol):
    with receiver("grpc") as backend:
        error = failure(backend, endpoint=f"https://127.0.0.1:{backend.port}", protocol=protocol)
    assert "start the endpoint with http://" in str(error)


def test_the_wrong_protocol_gets_a_hint(protocol):
    with receiver("http/protobuf" if protocol == "grpc" else "grpc") as backend:
        error = failure(backend, protocol=protocol)
    assert error.fault is not Fault.REFUSED
    assert f"--protocol {backend.protocol}" in str(error)


def test_a_proxy_carries_tls_and_gets_its_login(protocol, certificates):
    heads = []

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            heads.append(self.request.recv(65536).decode())
            with (
                socket.create_connection(("127.0.0.1", backend.port)) as onward,
                contextlib.suppress(OSError),
            ):
                self.request.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
                peers = {onward: self.request, self.request: onward}
                while data := (ready := select.select(list(peers), [], [])[0][0]).recv(65536):
                    peers[ready].sendall(data)

    with (
        receiver(protocol, tls=certificates) as backend,
        socketserver.TCPServer(("127.0.0.1", 0), Tunnel) as proxy,
    ):
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        destination = dataclasses.replace(
            resolve_destination(backend.endpoint, protocol, [], certificates.trust),
            proxy=parse_endpoint(f"http://me:p%40ss@127.0.0.1:{proxy.server_address[1]}", "https_proxy"),
        )
        with open_exporter(destination, ONE_ATTEMPT) as exporter:
            assert exporter.send(batch_of("abc")).accepted == 3
    [head] = heads
    assert head.startswith(f"CONNECT 127.0.0.1:{backend.port} ")
    assert "Basic " + base64.b64encode(b"me:p@ss").decode() in head


@pytest.mark.skipif(sys.platform != "linux", reason="needs gRPC's own resolver")
def test_an_unknown_host_name_is_worth_retrying(protocol, monkeypatch):
    class NoSuchName(socketserver.BaseRequestHandler):
        def handle(self):
            query, connection = self.request
            connection.sendto(query[:2] + b"\x81\x83" + query[4:], self.client_address)

    def no_such_name(*arguments):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    with socketserver.UDPServer(("127.0.0.1", 0), NoSuchName) as names_server:
        threading.Thread(target=names_server.serve_forever, args=(0.01,), daemon=True).start()
        asked = f"dns://127.0.0.1:{names_server.server_address[1]}/"
        connect = grpc.insecure_channel
        monkeypatch.setattr(
            grpc, "insecure_channel", lambda target, *rest: connect(target.replace("dns:///", asked), *rest)
        )
        monkeypatch.setattr(socket, "getaddrinfo", no_such_name)
        error = failure(None, endpoint="http://verify.invalid:4000", protocol=protocol)
        names_server.shutdown()
    assert error.fault is Fault.RETRYABLE
    assert str(error).endswith("its name was not found")
