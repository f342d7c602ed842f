"""A private PostgreSQL server for tests and benchmarks, started from the installed binaries."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

PASSWORD = "only-for-tests"


class NoPostgres(Exception):
    """Says why no server can be started here."""


def binaries():
    """The folder that holds `initdb`: the one on the PATH, else the newest of Debian's."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = shutil.which("initdb") or (debian[-1] if debian else None)
    if not initdb:
        raise NoPostgres("PostgreSQL's initdb is not installed")
    return Path(initdb).resolve().parent


def with_options(url, **options):
    return url + "&?"["?" not in url] + "&".join(f"{name}={value}" for name, value in options.items())


class PostgresServer:
    """A context manager. It listens on a free loopback port, with the default (durable) settings."""

    def __init__(self):
        self._binaries = binaries()
        # PostgreSQL refuses to run as root.
        self._user = (
            {"user": "postgres", "group": "postgres", "extra_groups": []} if os.geteuid() == 0 else {}
        )

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="wfcore-postgres-"))
        self._data = self._folder / "data"
        try:
            self._create()
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", 0))
                self.port = probe.getsockname()[1]
            self.url = f"postgresql://postgres:{PASSWORD}@127.0.0.1:{self.port}/postgres"
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop(crash=True)
        shutil.rmtree(self._folder)

    def start(self):
        """Returns once the server accepts connections."""
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "--wait", "--log", self._folder / "log", "--options", options)

    def stop(self, *, crash=False):
        """With `crash` it ends without a checkpoint, and the next start has to recover."""
        if (self._data / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--wait", "--mode", "immediate" if crash else "fast")

    def restart(self, *, crash=False):
        self.stop(crash=crash)
        self.start()

    def _create(self):
        password = self._folder / "password"
        password.write_text(PASSWORD)
        if self._user:
            for path in (self._folder, password):
                shutil.chown(path, "postgres")
        login = ("--username=postgres", "--auth=scram-sha-256", f"--pwfile={password}")
        self._run("initdb", *login, "--encoding=UTF8", "--no-locale", "--no-sync")

    def _run(self, program, *arguments):
        command = [self._binaries / program, "--pgdata", self._data, *arguments]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True, **self._user)
        if done.returncode:
            log = self._folder / "log"
            raise RuntimeError(f"{program} failed: {done.stderr}{log.read_text() if log.exists() else ''}")
