"""The schema as the code sees it. The migrations build it, and a test holds the two together."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
)

from app.clock import now
from app.storage.folding import search_text


class Moment(TypeDecorator[datetime]):
    """A time that is UTC on the way in and out, although SQLite has no time zones."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class Sealed(LargeBinary):
    """Bytes that pass through the database's cipher."""


Id = BigInteger().with_variant(Integer, "sqlite")
Json = JSON(none_as_null=True)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


def numbered(name: str, *parts: Any) -> Table:
    """A table whose ids are never reused, so that no cache, model or event can point at the wrong row."""
    return Table(name, metadata, Column("id", Id, primary_key=True), *parts, sqlite_autoincrement=True)


def owner(name: str, table: str, *, nullable: bool = False, primary_key: bool = False) -> Column[int]:
    return Column(name, Id, ForeignKey(f"{table}.id", ondelete="CASCADE"), nullable=nullable, primary_key=primary_key)


def created_at() -> Column[datetime]:
    return Column("created_at", Moment, nullable=False, default=now)


def _folded_id(context: Any) -> str:
    return str(context.get_current_parameters()["external_id"]).casefold()


def _search_text(context: Any) -> str:
    row = context.get_current_parameters()
    return search_text(row["external_id"], row.get("name"), row.get("badge"))


# About this database itself, so not part of a backup.
facts = Table("facts", metadata, Column("name", Text, primary_key=True), Column("value", Text, nullable=False))

galleries = numbered(
    "galleries",
    Column("name", Text, nullable=False, unique=True),
    Column("pipeline", Text),
    Column("target_fpir", Double),
    Column("liveness", Text, nullable=False, default="off"),
    Column("require_consent", Boolean, nullable=False, default=False),
    Column("learning", Text, nullable=False, default="off"),
    Column("erase_faces_after_days", Integer),  # counted from when a person was suspended, or their dates ended
    Column("consent_text", Text),
    # Classic only because the weights had not arrived. It moves to neural when they do.
    Column("awaits_weights", Boolean, nullable=False, default=False),
    # Counts changes to faces. A cache catches up by reading what is newer than its own revision...
    Column("revision", BigInteger, nullable=False, default=0),
    # ...unless this token changed, which tells it to start again.
    Column("epoch", Text, nullable=False),
    Column("photos_revision", BigInteger, nullable=False, default=0),  # the last revision that was not only learning
    Column("subject_count", BigInteger, nullable=False, default=0),
    Column("photo_count", BigInteger, nullable=False, default=0),
    Column("last_model_version", Integer, nullable=False, default=0),
    created_at(),
)

subjects = numbered(
    "subjects",
    owner("gallery_id", "galleries"),
    Column("external_id", Text, nullable=False),
    Column("folded_id", Text, nullable=False, default=_folded_id),  # for the drop-in APIs, which ignore case
    Column("name", Text),
    Column("badge", Text),
    Column("metadata", Json, nullable=False, default=dict),
    Column("active", Boolean, nullable=False, default=True),
    Column("valid_from", Moment),
    Column("valid_until", Moment),
    Column("groups", Json, nullable=False, default=list),
    Column("consent", Json),
    Column("consent_withdrawn_at", Moment),
    Column("suspended_at", Moment),
    Column("erase_after", Moment, index=True),
    Column("synced", Json),  # the values that a roster or a directory last gave
    Column("from_roster", Boolean, nullable=False, default=False),
    Column("search_text", Text, nullable=False, default=_search_text),  # set it again when id, name or badge change
    created_at(),
    UniqueConstraint("gallery_id", "external_id"),
    UniqueConstraint("gallery_id", "badge"),
    Index(None, "gallery_id", "folded_id"),
    Index(None, "gallery_id", "id"),
)

photos = numbered(
    "photos",
    owner("subject_id", "subjects"),
    Column("digest", Text, nullable=False),  # of the bytes as uploaded
    Column("revision", BigInteger, nullable=False),  # the gallery's, when the photo arrived
    Column("framing", Json, nullable=False),
    created_at(),
    Column("jpeg", Sealed, nullable=False),
    UniqueConstraint("subject_id", "digest"),
)

# Extractions and templates are kept by pipeline, so that a new one can be filled in while the old one serves.
extractions = Table(
    "extractions",
    metadata,
    owner("photo_id", "photos", primary_key=True),
    Column("pipeline", Text, primary_key=True),
    Column("vector", Sealed, nullable=False),
    Column("crop", Sealed, nullable=False),
)

templates = Table(
    "templates",
    metadata,
    owner("subject_id", "subjects", primary_key=True),
    Column("pipeline", Text, primary_key=True),
    Column("gallery_id", Id, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("vector", Sealed),  # null when no usable photo is left
    Index(None, "gallery_id", "pipeline", "revision", "subject_id"),
)

# Faces from visits, which count in a person's template beside their photos.
learned_faces = numbered(
    "learned_faces",
    owner("subject_id", "subjects"),
    Column("pipeline", Text, nullable=False),
    Column("vouched_by", Json, nullable=False),  # the ids of the photos that it was checked against
    created_at(),
    Column("expires_at", Moment, nullable=False, index=True),
    Column("vector", Sealed, nullable=False),
    Column("jpeg", Sealed, nullable=False),
    Index(None, "subject_id"),
)

# Tells caches and running jobs that faces are gone.
erasures = numbered(
    "erasures",
    owner("gallery_id", "galleries"),
    Column("revision", BigInteger, nullable=False),
    Column("oldest_revision", BigInteger, nullable=False),  # of the photos erased
    Column("subject_id", Id),  # set if the whole person went
    Index(None, "gallery_id", "revision"),
)

models = numbered(
    "models",
    owner("gallery_id", "galleries"),
    Column("version", Integer, nullable=False),
    Column("recipe", Json, nullable=False),  # as asked for, to train it again
    Column("method", Text, nullable=False),
    Column("features", Text, nullable=False),
    Column("params", Json, nullable=False),
    Column("decision", Text, nullable=False),
    Column("details", Json, nullable=False),
    Column("report", Json, nullable=False),
    Column("comparison", Json),
    Column("pipeline", Text, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("subject_count", BigInteger, nullable=False),
    Column("photo_count", BigInteger, nullable=False),
    created_at(),
    UniqueConstraint("gallery_id", "version"),
)

artefacts = Table(
    "artefacts",
    metadata,
    owner("model_id", "models", primary_key=True),
    Column("format", Integer, nullable=False),
    Column("data", Sealed, nullable=False),
)

# The pointer refers to the artefact, so erasing that deactivates the model.
active_models = Table(
    "active_models",
    metadata,
    owner("gallery_id", "galleries", primary_key=True),
    Column("model_id", Id, ForeignKey("artefacts.model_id", ondelete="CASCADE"), nullable=False),
)

jobs = numbered(
    "jobs",
    owner("gallery_id", "galleries"),
    Column("kind", Text, nullable=False),
    Column("request", Json, nullable=False),
    Column("status", Text, nullable=False, index=True),
    Column("progress", Double, nullable=False, default=0.0),
    Column("message", Text, nullable=False, default=""),
    Column("result", Json),
    Column("error", Json),
    Column("attempts", Integer, nullable=False, default=0),
    Column("restarts", Integer, nullable=False, default=0),  # how often an erasure made it begin again
    Column("lease", Text),  # only the run that holds it may write to the job
    Column("lease_until", Moment),
    created_at(),
    Column("finished_at", Moment),
)

# What a gallery's latest examination found: a row for each person in each finding.
findings = numbered(
    "findings",
    owner("gallery_id", "galleries"),
    Column("number", Integer, nullable=False),
    Column("kind", Text, nullable=False),
    owner("subject_id", "subjects"),
    owner("photo_id", "photos", nullable=True),
    Column("similarity", Double),
    Index(None, "subject_id"),
    Index(None, "photo_id"),
)

# The networks that an operator added and calibrated. A name stays tied to one file while a gallery uses it.
networks = numbered(
    "networks",
    Column("name", Text, nullable=False, unique=True),
    Column("sha256", Text, nullable=False),
    Column("prior", Json, nullable=False),
    Column("centre", Sealed, nullable=False),  # the mean vector of the people it was calibrated on
    created_at(),
)

# Work that exactly one process may do, such as reading a camera. The holder must renew it before `until`.
duties = Table(
    "duties",
    metadata,
    Column("name", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("until", Moment, nullable=False),
)

keys = numbered(
    "keys",
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    owner("gallery_id", "galleries", nullable=True),
    Column("door", Text),
    Column("digest", Text, nullable=False, unique=True),
    Column("rate_limit", Integer),
    Column("from_settings", Boolean, nullable=False, default=False),
    created_at(),
    Column("revoked_at", Moment),
    Column("expires_at", Moment),
    Column("previous_digest", Text, index=True),  # of the secret before a rotation, which works until `previous_until`
    Column("previous_until", Moment),
    Column("groups", Json),  # those that it may give to people; null for any
    Column("liveness", Text, nullable=False, default="off"),
    Column("operator", Boolean, nullable=False, default=False),  # a person's session, not an API key
)

# The answers that are remembered for an Idempotency-Key. Not part of a backup.
replies = numbered(
    "replies",
    owner("key_id", "keys"),
    Column("token", Text, nullable=False),
    Column("request_digest", Text, nullable=False),
    Column("status", Integer),
    Column("headers", Json),
    Column("body", Sealed),  # an erasure clears it, if it may name the person
    owner("gallery_id", "galleries", nullable=True),
    Column("subject_id", Id, ForeignKey("subjects.id", ondelete="SET NULL"), index=True),
    Column("names_people", Boolean, nullable=False, default=False),
    created_at(),
    Column("expires_at", Moment, nullable=False, index=True),
    UniqueConstraint("key_id", "token"),
)

# See `app.storage.ledger`. A restore adds to these two tables, and removes nothing from them.
ledger = Table(
    "ledger",
    metadata,
    Column("token", Text, primary_key=True),  # random, so that two ledgers can be joined
    Column("time", Moment, nullable=False),
    Column("kind", Text, nullable=False),
    Column("row_id", Id, nullable=False, index=True),
    Column("row_created_at", Moment, nullable=False),
    Column("id_digest", Text, index=True),
    Column("state", Json),
)

ledger_secrets = Table(
    "ledger_secrets", metadata, Column("token", Text, primary_key=True), Column("secret", Sealed, nullable=False)
)

# Only a ledger file has rows here: see `app.services.people.restoring`.
standings = Table("standings", metadata, Column("name", Text, primary_key=True), Column("data", Sealed, nullable=False))

# Events remain after what they describe is deleted. A person is only a row id here, which their erasure clears.
events = numbered(
    "events",
    Column("time", Moment, nullable=False, default=now, index=True),
    Column("type", Text, nullable=False),
    Column("gallery", Text),
    Column("door", Text),
    Column("key_id", Id),
    Column("key_name", Text),
    Column("subject_id", Id, ForeignKey("subjects.id", ondelete="SET NULL"), index=True),
    Column("model_id", Id),
    Column("similarity", Double),
    Column("threshold", Double),
    Column("details", Json, nullable=False),
    Index(None, "gallery", "id"),
    Index(None, "door", "id"),
    Index(None, "door", "time"),
)

# The old and new values of what an event changed. A person's go with their erasure.
changes = Table(
    "changes",
    metadata,
    owner("event_id", "events", primary_key=True),
    owner("subject_id", "subjects", nullable=True),
    Column("fields", Sealed, nullable=False),  # JSON
    Index(None, "subject_id"),
)

# The face of an approach to a door, where the door keeps one.
pictures = Table(
    "pictures",
    metadata,
    owner("event_id", "events", primary_key=True),
    owner("gallery_id", "galleries"),
    owner("subject_id", "subjects", nullable=True),
    Column("expires_at", Moment, nullable=False, index=True),
    Column("jpeg", Sealed, nullable=False),
    Index(None, "subject_id"),
)

webhooks = numbered(
    "webhooks",
    Column("address", Sealed, nullable=False),  # it may hold a password
    Column("types", Json, nullable=False),
    owner("gallery_id", "galleries", nullable=True),
    Column("door", Text),
    Column("enabled", Boolean, nullable=False, default=True),
    Column("secret", Sealed, nullable=False),
    Column("previous_secret", Sealed),  # after a rotation, it also signs until `previous_until`
    Column("previous_until", Moment),
    Column("paused_until", Moment),  # as the receiver asked with Retry-After
    Column("last_failure", Json),
    Column("disabled_reason", Text),
    Column("orphaned", Boolean, nullable=False, default=False),  # its gallery is gone: it only sends what is queued
    created_at(),
)

# The outbox. A body is rendered from its event at each attempt, so an erased person drops out of it.
deliveries = numbered(
    "deliveries",
    owner("webhook_id", "webhooks"),
    owner("event_id", "events"),
    Column("message_id", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("attempts", Integer, nullable=False, default=0),
    Column("due_at", Moment, nullable=False),
    Column("expires_at", Moment, nullable=False),
    Column("outcome", Text),
    Index(None, "status", "webhook_id", "due_at"),
    Index(None, "webhook_id", "id"),
    Index(None, "event_id"),
)
