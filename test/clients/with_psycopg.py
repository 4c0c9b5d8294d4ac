"""Prints what psycopg sees of binary COPY, pipelines, named cursors and savepoints."""
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

import psycopg
from psycopg.types.json import Jsonb

Connection = psycopg.Connection[tuple[Any, ...]]
START = datetime(2026, 1, 1, tzinfo=timezone.utc)


def load(connection: Connection) -> None:
    connection.execute(
        "CREATE TABLE readings"
        " (id int PRIMARY KEY, taken timestamptz, level numeric, extra jsonb)"
    )
    with connection.cursor().copy("COPY readings FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["int4", "timestamptz", "numeric", "jsonb"])
        for i in range(20000):
            taken = START + timedelta(minutes=i)
            copy.write_row((i, taken, Decimal(i) / 8, Jsonb({"n": i % 5})))


def upsert(connection: Connection) -> None:
    with connection.pipeline():
        connection.cursor().executemany(
            "INSERT INTO readings (id, level) VALUES (%s, 1)"
            " ON CONFLICT (id) DO UPDATE SET level = readings.level + 1",
            [(i,) for i in range(19900, 20100)],
        )
    try:
        with connection.transaction():
            connection.execute("DELETE FROM readings WHERE id < 5000")
            connection.execute("INSERT INTO readings (id) VALUES (7000)")
    except psycopg.errors.UniqueViolation as error:
        print(error.diag.message_detail)


def read(connection: Connection) -> None:
    for day in range(12):
        report = connection.execute(
            "SELECT extra ->> 'n', count(*), sum(level) FROM readings"
            " WHERE taken >= %s AND id <> ALL (%s) GROUP BY 1 ORDER BY 1",
            (START + timedelta(days=day), [day, 19999]),
            prepare=True,
            binary=True,
        )
        print(report.fetchall())
    with connection.cursor("scrolled", scrollable=True) as cursor:
        cursor.execute("SELECT * FROM readings ORDER BY id")
        cursor.scroll(19998)
        print(cursor.fetchmany(3))
        cursor.scroll(-15001)
        print(cursor.fetchone())


with psycopg.connect() as opened:
    for step in (load, upsert, read):
        step(opened)
        opened.commit()
