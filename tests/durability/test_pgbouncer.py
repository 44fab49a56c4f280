"""Through a real PgBouncer in transaction mode, whose few server connections every client shares."""

import os
from concurrent.futures import ThreadPoolExecutor

import psycopg

from tests.durability.consistency import assert_consistent
from tests.generated_faces import face
from tests.programs import Program
from tests.servers import expect

NOTE_SETTING = """
CREATE TABLE settings_seen (type text, synchronous_commit text);
CREATE FUNCTION note_setting() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO settings_seen VALUES (NEW.type, current_setting('synchronous_commit')); RETURN NEW; END $$;
CREATE TRIGGER note_setting AFTER INSERT ON events FOR EACH ROW EXECUTE FUNCTION note_setting()"""


class PgBouncer(Program):
    name, file_name = "pgbouncer", "pgbouncer.ini"

    def __init__(self, folder, cluster):
        super().__init__(folder)
        self.cluster = cluster

    def configuration(self):
        return f"""
[databases]
* = host=127.0.0.1 port={self.cluster.port} user=facegate
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {self.port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
{"user = postgres" if os.geteuid() == 0 else ""}
"""


def test_it_works_through_pgbouncer_and_leaves_nothing_in_a_session(postgres, own_server, tmp_path):
    direct = postgres.new_database(empty=True)
    with PgBouncer(tmp_path / "pgbouncer", postgres) as pooler:
        pooled = direct.replace(f":{postgres.port}/", f":{pooler.port}/")
        site = own_server(database_url=pooled).start().site()
        with psycopg.connect(direct, autocommit=True) as connection:
            connection.execute(NOTE_SETTING)

        def visit(person):
            site.enrol(f"p{person}", face(person))
            assert [site.who(face(person, 1)) for _ in range(4)] == [f"p{person}"] * 4

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(visit, range(9)))
        assert site.train(method="plsr")["active"]
        expect(site.delete("/v1/subjects/p0"), 204)
        assert site.server.command("backup", tmp_path / "through.backup").returncode == 0
        assert_consistent(site.server)

        with psycopg.connect(pooled, autocommit=True, prepare_threshold=None) as connection:
            seen = connection.execute("SELECT DISTINCT * FROM settings_seen").fetchall()
            for _ in range(4):
                assert connection.execute("SELECT name FROM pg_settings WHERE source = 'session'").fetchall() == []
                assert connection.execute("SELECT name FROM pg_prepared_statements").fetchall() == []
        site.server.stop()
    assert [kind for kind, setting in seen if setting == "off"] == ["recognition.match"]
    assert ("subject.enrolled", "on") in seen
    assert '"error"' not in site.server.log
