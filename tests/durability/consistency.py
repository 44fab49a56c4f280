"""What must be true of a database at every moment, read from outside the service, and a way to stop at one."""

import time
from contextlib import closing

import numpy as np
from sqlalchemy import select, text

from app.recognition.decision import template_of
from app.services.state.templates import vectors_of
from app.storage.codec import unpack_vectors
from app.storage.database import Database, parse_url, sqlite_url
from app.storage.tables import templates
from tests.servers import eventually

FAULTS = {
    "a gallery miscounts its people": """SELECT id FROM galleries g
        WHERE subject_count <> (SELECT count(*) FROM subjects WHERE gallery_id = g.id)""",
    "a gallery miscounts its photos": """SELECT id FROM galleries g WHERE photo_count <>
        (SELECT count(*) FROM photos JOIN subjects s ON s.id = subject_id WHERE s.gallery_id = g.id)""",
    "a photo has no vector": "SELECT id FROM photos WHERE id NOT IN (SELECT photo_id FROM extractions)",
    "a person has no template": "SELECT id FROM photos WHERE subject_id NOT IN (SELECT subject_id FROM templates)",
    "a model outlived an erasure": """SELECT m.id FROM models m JOIN artefacts ON model_id = m.id JOIN erasures e
        ON e.gallery_id = m.gallery_id AND e.oldest_revision <= m.revision AND m.revision < e.revision""",
    "a job did not make exactly one model": """SELECT id FROM galleries g WHERE last_model_version <>
        (SELECT count(*) FROM jobs WHERE gallery_id = g.id AND kind = 'train' AND status = 'succeeded')""",
}


def database_of(server):
    url = server.settings.get("database_url")
    return closing(Database(parse_url(url) if url else sqlite_url(server.data_dir / "facegate.db")))


def assert_consistent(server):
    with database_of(server) as database, database.snapshot() as connection:
        if database.sqlite_file:
            assert connection.scalar(text("PRAGMA integrity_check")) == "ok"
            assert connection.execute(text("PRAGMA foreign_key_check")).all() == []
        for fault, query in FAULTS.items():
            assert connection.scalar(text(query)) is None, fault
        for row in connection.execute(select(templates).where(templates.c.vector.is_not(None))).all():
            expected = template_of(vectors_of(connection, database.cipher, row.subject_id)[row.pipeline])
            np.testing.assert_allclose(unpack_vectors(database.cipher, [row.vector])[0], expected, atol=1e-6)


def stall_in(server, function, *command):
    """Launch a command, and return once it hangs in place of calling `function`, which is a dotted path."""
    server.constants = {function: _hang}
    server.launch(*map(str, command))
    server.constants = {}
    eventually(lambda: "hanging" in server.log or server.process.poll() is not None)
    assert server.process.poll() is None, server.log


def _hang(*_):
    print("hanging", flush=True)
    time.sleep(600)
