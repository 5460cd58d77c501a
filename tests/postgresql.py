"""A throwaway PostgreSQL server, which listens only on a Unix socket in a temporary folder.

`python -m tests.postgresql COMMAND...` runs a command whose tests all share one server.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

SHARED = "BATTEN_TEST_POSTGRESQL"


def programs():
    """The folder of the server's programs, which Debian keeps off the PATH. None if there is none."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


def _run(program, *arguments, **options):
    """Without the PG variables, which could point at another server."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    command = [programs() / program, *arguments]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=env, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextmanager
def server():
    """Yields the folder of the socket. PostgreSQL refuses to run as root."""
    if SHARED in os.environ:
        yield os.environ[SHARED]
        return
    with tempfile.TemporaryDirectory() as folder:
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(folder, user)
        data, where = Path(folder, "data"), {"user": user, "cwd": folder}
        _run("initdb", "--no-sync", "--no-locale", "-E", "UTF8", "-A", "trust", "-U", "batten", data, **where)
        settings = f"-F -k '{folder}' -c listen_addresses='' -c jit=off"
        _run("pg_ctl", "start", "-w", "-D", data, "-l", "log", "-o", settings, **where)
        try:
            yield folder
        finally:
            _run("pg_ctl", "stop", "-w", "-D", data, "-m", "immediate", **where)


def query(folder, script):
    """The result, as CSV with a header."""
    session = ["-h", folder, "-U", "batten", "-d", "dbname=postgres client_encoding=UTF8"]
    return _run("psql", *session, "-X", "-q", "--csv", "-v", "ON_ERROR_STOP=1", input=script)


if __name__ == "__main__":
    if not programs():
        sys.exit("PostgreSQL is not installed.")
    with server() as socket_folder:
        status = subprocess.call(sys.argv[1:], env=os.environ | {SHARED: socket_folder})
    sys.exit(status)
