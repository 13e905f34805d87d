"""The settings that every connection to a broker has: a login, and TLS."""

import ssl

from sentinel.common.secret import Secret
from sentinel.common.settings_section import Section, Text
from sentinel.common.tls import client_context


class Login(Section, frozen=True, kw_only=True):
    username: Text | None = None
    password: Secret | None = None
    password_file: Text | None = None
    ca_file: Text | None = None  # None: the system's authorities
    cert_file: Text | None = None
    key_file: Text | None = None  # None: the key is in `cert_file`
    verify: bool = True

    def check_login(self, uses_tls: bool, example: str) -> None:
        if self.password and not self.username:
            raise ValueError("a password needs a username")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if self.ca_file or self.cert_file:
            if not uses_tls:
                raise ValueError(f"certificates are set, but the broker's URL is not one for TLS, such as {example}")
            self.tls_context()

    def tls_context(self) -> ssl.SSLContext:
        """Reads the files afresh, so a renewed certificate serves from the next connection on."""
        setting = f"ca_file {self.ca_file}"
        try:
            context = client_context(self.ca_file)
            if self.cert_file:
                setting = f"cert_file {self.cert_file} with its key"
                context.load_cert_chain(self.cert_file, self.key_file, password="")  # never ask at the terminal
        except ssl.SSLError as error:
            raise ValueError(f"cannot use {setting}: it must be PEM, and not encrypted ({error.reason})") from None
        except OSError as error:
            raise ValueError(f"cannot read {setting}: {error.strerror}") from None
        if not self.verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context
