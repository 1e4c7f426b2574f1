"""TLS to Temporal. Mistakes are found before connecting, since a handshake explains little."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from temporalio.envconfig import ClientConfigTLS, DataSource
from temporalio.service import TLSConfig

from tidegate.config.temporal import TemporalSettings
from tidegate.core.encoding import decode
from tidegate.core.errors import SetupError

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

CA_KEYS = "temporal.tls_ca_file or TEMPORAL_TLS_SERVER_CA_CERT_PATH"
CERTIFICATE_KEYS = "temporal.tls_cert_file or TEMPORAL_TLS_CLIENT_CERT_PATH"
_KEY_KEYS = "temporal.tls_key_file or TEMPORAL_TLS_CLIENT_KEY_PATH"


@dataclass(frozen=True)
class _Pem:
    name: str
    data: bytes


def tls_config(
    variables: ClientConfigTLS | None, settings: TemporalSettings, profile: ClientConfigTLS | None
) -> TLSConfig | bool | None:
    """Build the TLS settings, each from the first source that has it. None if none mentions TLS."""
    ours = ClientConfigTLS(
        disabled=None if settings.tls is None else not settings.tls,
        server_name=settings.tls_server_name,
        server_root_ca_cert=settings.tls_ca_file,
        client_cert=settings.tls_cert_file,
        client_private_key=settings.tls_key_file,
    )
    layers = [variables, None if ours == ClientConfigTLS() else ours, profile]
    given = [layer for layer in layers if layer]
    if not given:
        return None
    if given[0].disabled:
        return False
    authority = _read("CA certificate", [each.server_root_ca_cert for each in given])
    certificate = _read("client certificate", [each.client_cert for each in given])
    key = _read("client key", [each.client_private_key for each in given])
    if authority:
        _first_certificate(authority)
    if certificate and key:
        _check_pair(certificate, key)
    elif certificate:
        raise SetupError(f"The {certificate.name} has no key.", f"Set {_KEY_KEYS}.")
    elif key:
        raise SetupError(f"The {key.name} has no certificate.", f"Set {CERTIFICATE_KEYS}.")
    return TLSConfig(
        domain=next(filter(None, (each.server_name for each in given)), None),
        server_root_ca_cert=authority.data if authority else None,
        client_cert=certificate.data if certificate else None,
        client_private_key=key.data if key else None,
    )


def _read(what: str, sources: list[DataSource | None]) -> _Pem | None:
    source = next((each for each in sources if each), None)
    if source is None:
        return None
    if not isinstance(source, Path):
        return _Pem(f"{what} for Temporal", source.encode() if isinstance(source, str) else source)
    try:
        return _Pem(f"{what} {source}", decode(source.read_bytes())[0].encode())
    except OSError as error:
        raise SetupError(
            f"The {what} {source} cannot be read ({error.strerror}).",
            "Correct the path in [temporal] or in its TEMPORAL_TLS_ variable.",
        ) from None


def _first_certificate(pem: _Pem) -> "Certificate":
    from cryptography.x509 import load_pem_x509_certificates  # slow to import

    try:
        return load_pem_x509_certificates(pem.data)[0]
    except ValueError:
        raise SetupError(
            f"The {pem.name} holds no certificate.",
            "Give one in PEM format, which has a line BEGIN CERTIFICATE.",
        ) from None


def _check_pair(certificate: _Pem, key: _Pem) -> None:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    leaf = _first_certificate(certificate)
    start, end = leaf.not_valid_before_utc, leaf.not_valid_after_utc
    if datetime.now(UTC) > end:
        raise SetupError(
            f"The {certificate.name} expired on {end:%Y-%m-%d at %H:%M} UTC.", "Renew it."
        )
    if datetime.now(UTC) < start:
        raise SetupError(
            f"The {certificate.name} is not valid before {start:%Y-%m-%d at %H:%M} UTC.",
            "Check this machine's clock.",
        )
    try:
        public = load_pem_private_key(key.data, password=None).public_key()
    except (TypeError, ValueError, UnsupportedAlgorithm):
        raise SetupError(
            f"The {key.name} holds no usable private key.",
            "Give one in PEM format, without a passphrase.",
        ) from None
    if public != leaf.public_key():
        raise SetupError(
            f"The {key.name} does not belong to the {certificate.name}.",
            "Give the key that the certificate was issued for.",
        )
