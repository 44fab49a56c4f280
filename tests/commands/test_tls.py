import json
from contextlib import closing

import httpx
import pytest
from cryptography.hazmat.primitives import serialization as pem

from facegate_client import Facegate, FacegateError
from tests.certificates import issue
from tests.commands.test_serve import one_line
from tests.generated_faces import face
from tests.servers import ADMIN_KEY


def test_only_a_client_that_trusts_the_authority_is_served(own_server, tmp_path):
    files, other = issue(tmp_path / "ours"), issue(tmp_path / "other")
    flags = ["--tls-cert", str(files.cert), "--tls-key", str(files.key)]
    server = own_server().launch("serve", "--port", "0", *flags).await_ready()
    assert server.url.startswith("https://")

    with pytest.raises(httpx.TransportError):
        httpx.get(server.url.replace("https", "http") + "/healthz", trust_env=False)
    for ca_file in (None, other.ca):
        with pytest.raises(FacegateError, match="give the CA file"):
            Facegate(server.url, ADMIN_KEY, ca_file=ca_file, patience=0).subject("ann")
    with Facegate(server.url, ADMIN_KEY, ca_file=files.ca) as facegate:
        facegate.enroll("ann", face(0), cropped=True)
        assert facegate.identify(face(0, 1), cropped=True)["subject"] == "ann"
    status = server.command("status", "--json", "--url", server.url, "--ca-file", files.ca)
    assert json.loads(status.stdout)["gallery"]["subjects"] == 1
    server.environment["SSL_CERT_FILE"] = str(files.ca)
    assert server.command("status", "--url", server.url).returncode == 0
    assert '"error"' not in server.log


def test_an_idle_client_does_not_hold_up_the_stop(own_server, tmp_path):
    files = issue(tmp_path / "tls")
    server = own_server(tls_cert=files.cert, tls_key=files.key).start()
    with closing(server.site()) as idle:
        idle.read("/healthz")
        server.stop()
    assert '"error"' not in server.log, "the time for a graceful shutdown ran out"


def test_unusable_files_stop_the_start_with_the_cause(own_server, tmp_path):
    files, other = issue(tmp_path / "ours"), issue(tmp_path / "other")
    key = pem.load_pem_private_key(files.key.read_bytes(), None)
    locked, der = tmp_path / "locked.pem", tmp_path / "key.der"
    locked.write_bytes(key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.BestAvailableEncryption(b"x")))
    der.write_bytes(key.private_bytes(pem.Encoding.DER, pem.PrivateFormat.PKCS8, pem.NoEncryption()))
    causes = {None: "Give both", other.key: "not the key of", locked: "passphrase", der: "PEM", "lost.pem": "lost.pem"}
    for tls_key, cause in causes.items():
        assert cause in one_line(own_server().command("serve", "--port", 0, tls_cert=files.cert, tls_key=tls_key))
