"""How every TLS client of Sentinel verifies its server."""

import ssl

# Spelled out, since Python's own choice differs by version. From 3.13 on it is strict, and refuses an authority
# without a key usage, such as Mosquitto's manual makes; before, it would not trust an intermediate one by itself.
_VERIFY_FLAGS = ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_PARTIAL_CHAIN


def client_context(ca_file: str | None = None) -> ssl.SSLContext:
    """Trusts the certificates in `ca_file`, or else the system's authorities."""
    context = ssl.create_default_context(cafile=ca_file)
    context.verify_flags = _VERIFY_FLAGS
    return context
