"""A store on MariaDB 10.6 or later."""

import pymysql
from pymysql.constants import ER

from wfcore_adapters.stores import DbApiStore, Dialect, index_name, kinds

MARIADB = Dialect(
    mark="%s",
    quote="`",
    hint=" FORCE INDEX ({})",
    key_hint=" FORCE INDEX (PRIMARY)",
    # This fails for an existing key. A count of rows would depend on the connection's flags, INSERT IGNORE would
    # hide other errors, and a bare INSERT takes a shared lock, with which those who race deadlock.
    on_add="ON DUPLICATE KEY UPDATE {} = NULL",
    on_put="ON DUPLICATE KEY UPDATE {sets}",
    new_value="VALUES({})",
    now="timestampdiff(MICROSECOND, '1970-01-01', utc_timestamp(6))",
)
# The server ends a transaction that stays silent, so a frozen worker loses its locks.
SESSION = "SET tx_isolation = 'READ-COMMITTED', sql_mode = 'STRICT_ALL_TABLES', idle_transaction_timeout = 30"
PLACE = "database(), @@hostname, @@port"
# Too many connections, a shutdown, a lock's timeout, a deadlock, a killed statement; then no or a lost connection.
TRANSIENT = {1040, 1053, 1205, 1213, 1317, 1927, 2003, 2006, 2013}
INDEX_BYTES, SHORT_BYTES = 3072, 250
SHORT = {"id", "instance_id", "position", "status", "worker"}  # The engine makes these up.


def column_type(table, column):
    """Text is kept as bytes. They sort by code point, are never padded, and let an index hold the longest names."""
    kind = kinds(table)[column]
    widths = [width(table, index, column) for index in (table.key, *table.indexes) if column in index]
    name = "bigint" if kind.integer else f"varbinary({min(widths)})" if widths else "longblob"
    return name if kind.nullable else f"{name} NOT NULL"


def width(table, index, column):
    """A column's share of an index. Short ones leave the room to the others."""
    wide = [each for each in index if each not in SHORT and not kinds(table)[each].integer] or index
    return (
        (INDEX_BYTES - SHORT_BYTES * (len(index) - len(wide))) // len(wide) if column in wide else SHORT_BYTES
    )


def listed(columns):
    return ", ".join(f"`{column}`" for column in columns)


class MariaDbStore(DbApiStore):
    """Takes the keywords of `pymysql.connect`, such as `host`, `user`, `password` and `database`."""

    def __init__(self, **options):
        super().__init__(MARIADB)
        self.options = {"read_timeout": 300, "write_timeout": 300, **options}

    def connect(self):
        connection = pymysql.connect(
            **self.options, charset="utf8mb4", autocommit=False, init_command=SESSION
        )
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT {PLACE}")
            self.place = list(cursor.fetchone())
        return connection

    def schema(self, table):
        name = MARIADB.prefix + table.name
        columns = [f"`{column}` {column_type(table, column)}" for column in table.columns]
        indexes = [f"{index_name(MARIADB, table, index)} ({listed(index)})" for index in table.indexes]
        yield (
            f"CREATE TABLE IF NOT EXISTS {name} ({', '.join(columns)}, PRIMARY KEY ({listed(table.key)})) "
            "ENGINE = InnoDB ROW_FORMAT = DYNAMIC"
        )
        yield f"ALTER TABLE {name} " + ", ".join(f"ADD IF NOT EXISTS {column}" for column in columns)
        changes = [f"MODIFY {column}" for column in columns] + [
            f"ADD INDEX IF NOT EXISTS {i}" for i in indexes
        ]
        yield f"ALTER TABLE {name} {', '.join(changes)}"

    def is_transient(self, error):
        return code_of(error) in TRANSIENT

    def is_duplicate(self, error):
        return code_of(error) == ER.BAD_NULL_ERROR

    def join(self, host):
        if not isinstance(host, pymysql.connections.Connection):
            raise TypeError(f"`connection` must use PyMySQL, and is of type {type(host).__name__}")
        cursor = host.cursor(pymysql.cursors.Cursor)
        settings = (
            "@@autocommit AND NOT @@in_transaction, @@tx_isolation, @@sql_mode, @@character_set_connection"
        )
        cursor.execute(f"SELECT {settings}, {PLACE}")
        is_outside, isolation, mode, charset, *place = cursor.fetchone()
        if place != self.place:  # After a failover, the store's own connections lead elsewhere too.
            self.connect().close()
        if place != self.place:
            raise ValueError(f"`connection` is to another database or server: {place}, not {self.place}")
        if is_outside:
            return None
        # From an older snapshot, the engine would not see what the last holder of a lock has written.
        if isolation != "READ-COMMITTED" or "STRICT_" not in mode or charset != "utf8mb4":
            raise ValueError(
                "`connection` must be READ COMMITTED, with a strict sql_mode and the charset utf8mb4"
            )
        return cursor


def code_of(error):
    return error.args[0] if isinstance(error, pymysql.MySQLError) and error.args else None
