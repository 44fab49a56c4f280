import hashlib
import ssl

import httpx
import pytest
from pydantic import TypeAdapter, ValidationError

from app.services.common import outgoing
from tests.cameras import write_certificate
from tests.devices import Relay
from tests.receivers import Receiver

OTHER = "ab" * 32


class SecureRelay(Relay):
    def __init__(self, folder):
        self.certificate, self._tls = write_certificate(folder), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(self.certificate, folder / "server.key")
        self.fingerprint = hashlib.sha256(ssl.PEM_cert_to_DER_cert(self.certificate.read_text())).hexdigest()
        super().__init__(auth=None)

    def get_request(self):
        connection, address = super().get_request()
        return self._tls.wrap_socket(connection, server_side=True), address


def outcome(relay, fingerprint, host="127.0.0.1"):
    try:
        with outgoing.failures(), outgoing.HttpClient(fingerprint=fingerprint) as client:
            return client.send(httpx.Request("GET", f"https://{host}:{relay.server_port}")).status_code
    except outgoing.Failure as failure:
        return failure.cause, failure.fingerprint


def test_a_fingerprint_admits_one_certificate_under_any_name_and_a_failure_shows_it(tmp_path, monkeypatch):
    with SecureRelay(tmp_path) as relay:
        refused = ("untrusted_certificate", relay.fingerprint)
        assert [outcome(relay, None), outcome(relay, OTHER), relay.requests] == [refused, refused, 0]
        assert outcome(relay, relay.fingerprint, "localhost") == 200

        monkeypatch.setattr(outgoing, "tls_context", lambda: ssl.create_default_context(cafile=relay.certificate))
        assert [outcome(relay, None), outcome(relay, None, "localhost"), outcome(relay, OTHER)] == [200, *[refused] * 2]


def test_a_host_that_hangs_has_given_no_answer():
    with Receiver() as hung, outgoing.HttpClient(read_seconds=0.05) as client:
        hung.awake.clear()
        with pytest.raises(outgoing.Failure, match="no_answer"), outgoing.failures():
            client.send(httpx.Request("POST", hung.url, content="{}"))


def test_a_fingerprint_is_read_as_openssl_and_browsers_show_it():
    read, pairs = TypeAdapter(outgoing.Fingerprint).validate_python, ["AB"] * 32
    for text in (OTHER, ":".join(pairs), " ".join(pairs), f"sha256 Fingerprint={':'.join(pairs)}\n", f"SHA256:{OTHER}"):
        assert read(text) == OTHER
    with pytest.raises(ValidationError, match="SHA-256"):
        read("ab" * 20)
