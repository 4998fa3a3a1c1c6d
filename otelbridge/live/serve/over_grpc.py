"""OTLP logs, the event service and the health check, over gRPC."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn

import grpc
from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.rpc.error_details_pb2 import RetryInfo  # type: ignore[import-untyped]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]

from otelbridge.errors import OtelbridgeError
from otelbridge.live.serve.access import Access, Address
from otelbridge.live.serve.intake import RETRY_SECONDS, Intake, Refusal

# Further calls wait their turn unread. gRPC's own cap on them answers with a code that loses the batch.
_WORKERS = 8
_CODES = {
    "malformed": grpc.StatusCode.INVALID_ARGUMENT,
    "too_large": grpc.StatusCode.RESOURCE_EXHAUSTED,
    "unauthenticated": grpc.StatusCode.UNAUTHENTICATED,
    "unavailable": grpc.StatusCode.UNAVAILABLE,
    "too_new": grpc.StatusCode.FAILED_PRECONDITION,
}
_SERVING, _NOT_SERVING = b"\x08\x01", b"\x08\x02"  # grpc.health.v1.HealthCheckResponse


class GrpcListener(grpc.GenericRpcHandler):
    def __init__(
        self, address: Address, access: Access, intake: Intake, max_bytes: int, problem: Callable[[], str]
    ) -> None:
        self._access = access
        self._intake = intake
        self._health: Any = grpc.unary_unary_rpc_method_handler(
            lambda request, context: _NOT_SERVING if problem() else _SERVING
        )
        self._methods = {
            "/opentelemetry.proto.collector.logs.v1.LogsService/Export": self._method(intake.export_logs),
            "/otelbridge.v1.IngestService/Append": self._method(intake.append),
            "/otelbridge.v1.IngestService/Resume": self._method(intake.resume),
        }
        # As a method that takes a stream, it runs without waiting for the request's body.
        self._denial: Any = grpc.stream_unary_rpc_method_handler(
            lambda requests, context: self._refuse(
                context, Refusal("unauthenticated", "a missing or wrong bearer token")
            )
        )
        options = {
            "grpc.max_receive_message_length": max_bytes,
            "grpc.so_reuseport": 0,
            "grpc.keepalive_time_ms": 60_000,
            "grpc.http2.min_ping_interval_without_data_ms": 5_000,
            "grpc.keepalive_permit_without_calls": 1,
        }
        self._server = grpc.server(ThreadPoolExecutor(_WORKERS), [self], options=list(options.items()))
        try:
            self.address = address._replace(port=self._bind(str(address)))
        except RuntimeError:
            raise OtelbridgeError(
                f"cannot listen on {address}: it is in use, or not this machine's"
            ) from None

    def start(self) -> None:
        self._server.start()

    def stop(self, seconds: float) -> None:
        self._server.stop(seconds).wait()

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        if handler_call_details.method == "/grpc.health.v1.Health/Check":
            return self._health
        offered = dict(handler_call_details.invocation_metadata or ()).get("authorization", "")
        if not self._access.admits(str(offered)):
            return self._denial
        return self._methods.get(handler_call_details.method)

    def _bind(self, address: str) -> int:
        access = self._access
        if not access.certificate or not access.key:
            return self._server.add_insecure_port(address)
        pair = access.key.read_bytes(), access.certificate.read_bytes()
        authority = access.client_ca.read_bytes() if access.client_ca else None
        credentials = grpc.ssl_server_credentials([pair], authority, require_client_auth=bool(authority))
        return self._server.add_secure_port(address, credentials)

    def _method(self, handle: Callable[[bytes], Message]) -> Any:
        def answer(payload: bytes, context: grpc.ServicerContext) -> bytes:
            try:
                return handle(payload).SerializeToString()
            except Refusal as refusal:
                self._refuse(context, refusal)

        return grpc.unary_unary_rpc_method_handler(answer)

    def _refuse(self, context: grpc.ServicerContext, refusal: Refusal) -> NoReturn:
        self._intake.note(refusal)
        code = _CODES[refusal.outcome]
        if refusal.outcome == "unavailable":
            status = Status(code=code.value[0], message=str(refusal))
            status.details.add().Pack(RetryInfo(retry_delay=Duration(seconds=RETRY_SECONDS)))
            context.set_trailing_metadata((("grpc-status-details-bin", status.SerializeToString()),))
        context.abort(code, str(refusal))
