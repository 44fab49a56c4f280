"""Everything an operator can set, read from FACEGATE_* environment variables."""

import os
import ssl
from pathlib import Path
from typing import Literal, NoReturn

from platformdirs import user_data_path
from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from app.errors import Invalid

# Requests run side by side, so a library's own threads would only compete with them. Read when numpy is imported.
ONE_THREAD_EACH = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FACEGATE_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Field(default_factory=lambda: user_data_path("facegate", appauthor=False))
    database_url: SecretStr | None = None
    weights_dir: Path | None = None
    networks_dir: Path | None = None
    admin_key: SecretStr | None = None
    encryption_key: SecretStr | None = None
    mqtt_url: SecretStr | None = None

    cors_origins: str = ""
    tls_cert: Path | None = None
    tls_key: Path | None = None

    workers: int = Field(1, ge=1, le=64)
    concurrency: int = Field(default_factory=lambda: min(_usable_cores(), 8), ge=1, le=256)
    runtime: Literal["auto", "onnxruntime"] = "auto"
    queue_size: int = Field(32, ge=0, le=1024)
    rate_limit: int = Field(600, ge=0)
    refusal_limit: int = Field(100, ge=0)

    run_jobs: bool = True
    job_lease_seconds: float = Field(15, ge=1)
    event_retention_days: float = Field(90, ge=0, le=36_500)
    compact_hour: int = Field(3, ge=0, le=23)

    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["auto", "json", "text"] = "auto"

    @property
    def sqlite_file(self) -> Path:
        return self.data_dir / "facegate.db"

    @property
    def download_dir(self) -> Path:
        return self.data_dir / "weights"

    @property
    def added_networks_dir(self) -> Path:
        return self.networks_dir or self.data_dir / "networks"

    @property
    def admin_key_file(self) -> Path:
        return self.data_dir / "admin.key"

    def tls_context(self) -> ssl.SSLContext | None:
        """None for plain HTTP. Raises `Invalid`, naming the cause, if the certificate or its key cannot be used."""
        cert, key = self.tls_cert, self.tls_key
        if not (cert or key):
            return None
        if not (cert and key):
            detail = "Give both --tls-cert and --tls-key, or FACEGATE_TLS_CERT and FACEGATE_TLS_KEY."
            raise Invalid("invalid_tls", detail)

        def refuse_passphrase() -> NoReturn:
            raise Invalid("invalid_tls", f"{key} has a passphrase. Remove it: openssl pkey -in {key} -out plain.key")

        for file in (cert, key):
            file.open("rb").close()  # OpenSSL would not say which one it cannot read
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(cert, key, refuse_passphrase)
        except ssl.SSLError as error:
            if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
                raise Invalid("invalid_tls", f"{key} is not the key of the first certificate in {cert}.") from None
            cause = f" OpenSSL says {error.reason}." if error.reason else ""
            detail = f"{cert} must be a PEM certificate, and {key} its PEM private key; convert DER or PFX files."
            raise Invalid("invalid_tls", detail + cause) from None
        return context

    def as_environment(self) -> dict[str, str]:
        """The variables from which a child process reads these same settings."""
        values = {name: value.get_secret_value() if isinstance(value, SecretStr) else value for name, value in self}
        return {f"FACEGATE_{name.upper()}": "" if value is None else str(value) for name, value in values.items()}
