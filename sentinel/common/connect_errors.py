"""Says why a connection to a broker could not be made."""

import ssl


def explain_connect_error(where: str, error: BaseException, section: str) -> str:
    """`section` is that of the settings which holds the connection's `ca_file`."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"the certificate of {where} is not trusted ({error.verify_message}); see {section}.ca_file"
    if isinstance(error, ssl.SSLError):
        return f"TLS with {where} failed: {error.reason or error.strerror}"
    return f"cannot reach {where}: {getattr(error, 'strerror', None) or str(error) or type(error).__name__}"
