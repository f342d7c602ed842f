"""A private MariaDB server on loopback for the tests, started from the installed binaries."""

import getpass
import os
import shutil
import socket
import subprocess
import time

import pymysql

PATH = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"
MARIADBD = shutil.which("mariadbd", path=PATH)


class MariaDbServer:
    """It has the default settings, which are durable. `login` holds the keywords of `pymysql.connect`."""

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.login = {"host": "127.0.0.1", "port": port, "user": "tests", "password": "only-for-tests"}
        self._folder = folder
        self._options = ["--no-defaults", f"--datadir={folder / 'data'}", f"--user={getpass.getuser()}"]
        self._options += [f"--tmpdir={folder}", "--innodb-log-file-size=16M", "--skip-name-resolve"]
        subprocess.run(
            ["mariadb-install-db", *self._options, "--skip-test-db"], check=True, capture_output=True
        )
        (folder / "init.sql").write_text(
            "GRANT ALL ON *.* TO tests@'127.0.0.1' IDENTIFIED BY 'only-for-tests';\n"
        )

    def start(self):
        """Returns once it accepts connections."""
        place = ["--bind-address=127.0.0.1", f"--port={self.login['port']}", "--socket=socket"]
        files = [f"--init-file={self._folder / 'init.sql'}", f"--log-error={self._folder / 'error.log'}"]
        self._process = subprocess.Popen([MARIADBD, *self._options, *place, *files])
        while self._process.poll() is None:
            try:
                return self.sql("SELECT 1")
            except pymysql.OperationalError:
                time.sleep(0.05)
        raise RuntimeError((self._folder / "error.log").read_text())

    def kill(self):
        self._process.kill()
        self._process.wait()

    def sql(self, statement):
        with pymysql.connect(**self.login, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.execute(statement)
            return list(cursor.fetchall())
