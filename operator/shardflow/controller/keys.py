"""Keys derived from the operator's seed.

A restarted operator derives them again. So it never reads a run's Secret, and no authority's key is stored anywhere.
"""

import hashlib
import hmac
import ssl
import tempfile
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_CLOCK_SKEW = timedelta(days=1)
_LIFETIME = timedelta(days=3650)  # a run has no longest duration, and its authority ends with it


def derive(seed: str, *purpose: str) -> bytes:
    return hmac.digest(seed.encode(), "\0".join(purpose).encode(), hashlib.sha256)


class Authority:
    """The certificate authority of one driver and its workers. They trust no other."""

    def __init__(self, seed: str, owner_uid: str, crew: str) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(derive(seed, "authority", owner_uid, crew))
        self._name = _common_name(f"{crew} authority")
        usage = x509.KeyUsage(
            *(False,) * 5, key_cert_sign=True, crl_sign=False, encipher_only=False, decipher_only=False
        )
        self._certificate = self._sign(self._name, self._key, x509.BasicConstraints(ca=True, path_length=0), usage)

    def issue(self, holder: str) -> dict[str, str]:
        """A new key and certificate, as the files of a TLS Secret."""
        key = Ed25519PrivateKey.generate()
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH])
        private = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        return {
            "ca.crt": self._certificate,
            "tls.crt": self._sign(_common_name(holder), key, x509.BasicConstraints(ca=False, path_length=None), usage),
            "tls.key": private.decode(),
        }

    def client_context(self) -> ssl.SSLContext:
        files = self.issue("operator")
        context = ssl.create_default_context(cadata=files["ca.crt"])
        context.check_hostname = False  # pods are reached by address, and only this crew's have such a certificate
        with tempfile.NamedTemporaryFile("w") as chain:
            chain.write(files["tls.crt"] + files["tls.key"])
            chain.flush()
            context.load_cert_chain(chain.name)
        return context

    def _sign(self, subject: x509.Name, key: Ed25519PrivateKey, *constraints: x509.ExtensionType) -> str:
        now = datetime.now(UTC)
        builder = (
            x509.CertificateBuilder(
                self._name, subject, key.public_key(), x509.random_serial_number(), now - _CLOCK_SKEW, now + _LIFETIME
            )
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
        )
        for constraint in constraints:
            builder = builder.add_extension(constraint, critical=True)
        return builder.sign(self._key, None).public_bytes(serialization.Encoding.PEM).decode()


def _common_name(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
