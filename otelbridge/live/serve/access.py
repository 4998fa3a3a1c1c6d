"""Where the server listens, and who may send to it."""

from __future__ import annotations

import hmac
import ipaddress
import ssl
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from otelbridge.config_file import read_text
from otelbridge.errors import SettingError
from otelbridge.export.endpoint import authority

TOKEN_VARIABLE = "OTELBRIDGE_SERVE_TOKEN"


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, flag: str) -> Address:
        """A port alone is on loopback."""
        host, _, port = text.strip().rpartition(":")
        is_bracketed = host.startswith("[") and host.endswith("]")
        host = host[1:-1] if is_bracketed else host
        is_port = port.isascii() and port.isdigit() and len(port) <= 5 and int(port) <= 65535
        if not is_port or "/" in host or (":" in host and not is_bracketed):
            raise SettingError(f"{flag}: expected HOST:PORT, such as 127.0.0.1:4327, not {text!r}")
        return cls("127.0.0.1" if host.lower() in ("", "localhost") else host, int(port))

    @property
    def is_loopback(self) -> bool:
        """A name could come to mean any address, so only a number counts."""
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return False

    def __str__(self) -> str:
        return authority(self.host, self.port)


@dataclass(frozen=True)
class Access:
    tokens: tuple[str, ...] = field(default=(), repr=False)
    certificate: Path | None = None
    key: Path | None = None
    client_ca: Path | None = None
    allow_unauthenticated: bool = False

    def check(self, addresses: list[Address]) -> None:
        """Raises SettingError, before anything listens."""
        if bool(self.certificate) != bool(self.key) or (self.client_ca and not self.certificate):
            raise SettingError("--tls-cert and --tls-key go together, and --tls-client-ca needs both")
        self.tls_context()
        exposed = [address for address in addresses if not address.is_loopback]
        if exposed and not (self.tokens or self.client_ca or self.allow_unauthenticated):
            raise SettingError(
                f"{exposed[0]} is not a loopback address, so anyone who can reach it could send to it. "
                f"Give --token-file (or {TOKEN_VARIABLE}), --tls-client-ca, or --allow-unauthenticated."
            )

    def admits(self, authorization: str) -> bool:
        if not self.tokens:
            return True
        scheme, _, offered = authorization.strip().partition(" ")
        # Digests are of one length, so the time taken says nothing of a token's.
        matches = [hmac.compare_digest(_digest(offered.strip()), _digest(token)) for token in self.tokens]
        return any(matches) and scheme.lower() == "bearer"

    def tls_context(self) -> ssl.SSLContext | None:
        if not self.certificate:
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        reading = f"{self.certificate} with {self.key}"
        try:
            context.load_cert_chain(self.certificate, self.key, password=lambda: b"")
            if self.client_ca:
                reading = str(self.client_ca)
                context.load_verify_locations(self.client_ca)
                context.verify_mode = ssl.CERT_REQUIRED
        except ssl.SSLError:
            raise SettingError(f"{reading}: expected matching, unencrypted PEM files") from None
        except OSError as error:
            raise SettingError(f"{reading}: {error.strerror}") from None
        return context


def read_tokens(path: Path | None, variable: str | None) -> tuple[str, ...]:
    """One a line, so that an old and a new one can overlap. An empty source is a mistake, not an opt-out."""
    if path is None and variable is None:
        return ()
    source = path or TOKEN_VARIABLE
    lines = (read_text(path) if path else variable or "").splitlines()
    tokens = tuple(filter(None, map(str.strip, lines)))
    if not tokens:
        raise SettingError(f"{source}: there is no token in it")
    if not all(token.isascii() and token.isprintable() for token in tokens):
        raise SettingError(f"{source}: a token must be printable ASCII")
    return tokens


def _digest(token: str) -> bytes:
    return sha256(token.encode(errors="replace")).digest()
