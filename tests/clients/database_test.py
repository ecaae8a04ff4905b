"""psql, against PostgreSQL behind a `tcp` rule."""

import os
import shutil
from pathlib import Path

import testbed
from sandbox import ClientTest
from testbed import DATABASE, NOBODY, TOP, call

AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "cwd": "/"}


def setUpModule():
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/postgres")).parent
    data = TOP / "postgres"
    data.mkdir()
    os.chown(data, NOBODY, NOBODY)
    call(programs / "initdb", "--no-sync", "--auth=trust", "--username=app", data, **AS_NOBODY)
    testbed.write(data / "pg_hba.conf", "host all all all trust\n")
    for file, name in (testbed.KEY, "server.key"), (testbed.CERTIFICATE, "server.crt"):
        os.chown(shutil.copy(file, data / name), NOBODY, NOBODY)
    testbed.start_server((DATABASE, 5432), programs / "postgres", "-D", data, "-h", DATABASE, "-k", "", "-l",
                         "-c", "shared_memory_type=mmap", **AS_NOBODY)
    testbed.wait_for("PostgreSQL", lambda: "ready to accept" in (TOP / "postgres.log").read_text())


class Psql(ClientTest):
    QUERY = "psql", "--host=db.test", "--username=app", "--no-align", "--tuples-only", "postgres", "--command"

    def allowing(self, port):
        return self.policy({"hosts": ["db.test"], "ports": [port], "protocol": "tcp"})

    def test_negotiates_tls_with_the_server_and_copies_rows(self):
        output = self.succeed(self.allowing(5432), *self.QUERY, "select ssl from pg_stat_ssl where pid = pg_backend_pid()",
                              "--command", "copy (select generate_series(1, 500000)) to stdout")
        self.assertTrue(output.split() == ["t", *map(str, range(1, 500001))], output[:100])

    def test_reaches_no_other_port(self):
        self.assertIn("db.test", self.refuse(self.allowing(5433), *self.QUERY, "select 1"))
        self.assertTrue(self.records(verdict="deny", port=5432))
