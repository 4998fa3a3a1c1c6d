"""What the network transports share. A transport makes one attempt and never retries."""

import os
import ssl
import sys
import typing

from otelbridge import __version__
from otelbridge.errors import SettingError
from otelbridge.export.base import Fault
from otelbridge.export.settings import Destination

USER_AGENT = f"otelbridge-python/{__version__}"

CREDENTIALS_HINT = "check --header or OTEL_EXPORTER_OTLP_HEADERS"
TRUST_HINT = "check the host name, or name your own CA in OTEL_EXPORTER_OTLP_CERTIFICATE"
CLIENT_CERTIFICATE_HINT = "check OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY"
PLAIN_HINT = "if it has no TLS, start the endpoint with http://"


class Failure(Exception):
    """One attempt failed. `cause` may quote the receiver, so it is not yet safe to print."""

    def __init__(
        self,
        cause: str,
        fault: Fault,
        hint: str = "",
        retry_after: float | None = None,
        answered: bool = True,
        may_pass: bool = False,
    ) -> None:
        self.cause = cause
        self.fault = fault
        self.hint = hint
        self.retry_after = retry_after
        self.answered = answered
        self.may_pass = may_pass


class TooLarge(Exception):
    """The receiver refused the request for its size."""


class Transport(typing.Protocol):
    def export(self, payload: bytes) -> tuple[int, str]:
        """Return the count of rejected items and the receiver's message, or raise Failure or TooLarge."""

    def close(self) -> None: ...


def signal_hint(destination: Destination) -> str:
    """For a receiver that does not know the request. Most backends take only one signal."""
    if (signal := destination.signal) == "traces":
        return ""
    path = " (Prometheus needs --web.enable-otlp-receiver, and /api/v1/otlp)" if signal == "metrics" else ""
    return f"it takes no {signal} there: name a backend with --{signal}-endpoint{path}, or change --signals"


def tls_context(destination: Destination) -> ssl.SSLContext:
    """Load the destination's certificates, or say which setting is wrong."""
    try:
        context = ssl.create_default_context(cafile=destination.certificate)
        if sys.platform == "darwin" and not destination.certificate and "SSL_CERT_FILE" not in os.environ:
            import truststore  # Python does not read the Keychain, where companies put their CAs

            context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    except OSError as error:
        raise _unusable(destination.sources["certificate"], destination.certificate, error) from None
    if destination.client_certificate:
        try:
            # With no password given, OpenSSL would prompt for one on the terminal.
            context.load_cert_chain(destination.client_certificate, destination.client_key, password="")
        except OSError as error:
            source = f"{destination.sources['client_certificate']} and {destination.sources['client_key']}"
            raise _unusable(
                source, f"{destination.client_certificate} with {destination.client_key}", error
            ) from None
    return context


def _unusable(source: str, files: str | None, error: OSError) -> SettingError:
    cause = "not matching, unencrypted PEM" if isinstance(error, ssl.SSLError) else error.strerror
    return SettingError(f"{source}: cannot use {files}: {cause}")
