"""The tables of doors."""

from sqlalchemy import Boolean, Column, Integer, Table, Text

from app.storage.tables import Id, Json, Moment, Sealed, created_at, metadata, numbered, owner

doors = numbered(
    "doors",
    Column("name", Text, nullable=False, unique=True),
    owner("gallery_id", "galleries"),
    Column("policy", Json, nullable=False),
    Column("camera", Sealed),  # JSON with passwords, as are the next two
    Column("relay", Sealed),
    Column("reader", Sealed),
    Column("devices_set_at", Moment),  # stands for the three in the door's tag, which must not depend on a secret
    created_at(),
)

camera_states = Table(
    "camera_states",
    metadata,
    owner("door_id", "doors", primary_key=True),
    Column("status", Text, nullable=False),
    Column("cause", Text),
    Column("changed_at", Moment, nullable=False),
    Column("width", Integer),
    Column("height", Integer),
    Column("fingerprint", Text),
    Column("warnings", Json),
    Column("retry_at", Moment),
    Column("read_at", Moment),  # when a process last said that it reads the camera
)

# A badge with no photo. The process that reads the door's camera fills in the answer.
badge_requests = numbered(
    "badge_requests",
    owner("door_id", "doors"),
    owner("subject_id", "subjects"),
    Column("key_id", Id),
    Column("key_name", Text),
    Column("dry_run", Boolean, nullable=False, default=False),
    Column("asked_at", Moment, nullable=False),
    Column("liveness", Text, nullable=False, server_default="off"),  # the key's
    Column("answer", Json),
)

line_states = Table(
    "line_states",
    metadata,
    owner("door_id", "doors", primary_key=True),
    Column("side", Text, primary_key=True),
    Column("status", Text, nullable=False),
    Column("cause", Text),
    Column("changed_at", Moment, nullable=False),
    Column("was_online", Boolean, nullable=False, default=False),
    Column("install_until", Moment),
)

# A card to report to a panel. The process that owns the door's line takes it, and fills in the outcome.
card_reads = numbered(
    "card_reads",
    owner("door_id", "doors"),
    owner("subject_id", "subjects"),
    Column("bits", Text, nullable=False),
    Column("deadline", Moment, nullable=False),
    Column("outcome", Text),
)
