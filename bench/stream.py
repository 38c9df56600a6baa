"""How stale Druid is while DDL changes a stream, and what our spec costs a task."""

import json
import statistics
import threading
import time
from bisect import bisect_right
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from figures import SHRINK, Figure, require, save
from servers import BROKER, DRUID_PORT, OVERLORD, Server, poll

RATE = 200
ROUNDS = 3
BACKLOG = 200_000 // SHRINK
TABLE = f"stream_{int(time.time())}"
INPUT = {
    "type": "kafka",
    "topic": f"bench.public.{TABLE}",
    "consumerProperties": {"bootstrap.servers": f"127.0.0.1:{DRUID_PORT + 6}"},
}
METRICS = [
    {"type": "count", "name": "n"},
    {"type": "longSum", "name": "bytes", "fieldName": "bytes"},
]


def post(url: str, body: object) -> Any:
    request = Request(
        url, json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    with build_opener(ProxyHandler({})).open(request) as answer:
        return json.load(answer)


def rows_in(datasource: str) -> int:
    query = {
        "queryType": "timeseries",
        "dataSource": datasource,
        "intervals": ["2000/3000"],
        "granularity": "all",
        "aggregations": [{"type": "longSum", "name": "n", "fieldName": "n"}],
    }
    try:
        return sum(row["result"]["n"] or 0 for row in post(f"{BROKER}/druid/v2", query))
    except HTTPError:
        return 0


class Writer(threading.Thread):
    """Inserts at a steady rate, and notes when each row was committed."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.commits: list[float] = []
        self.writing = True

    def run(self) -> None:
        server, began = Server(), time.monotonic()
        while self.writing:
            server.run(f"INSERT INTO {TABLE} VALUES (now(), 'US', 'phone', 100)")
            self.commits.append(time.monotonic())
            time.sleep(max(0, began + len(self.commits) / RATE - time.monotonic()))


def staleness(server: Server, writer: Writer, ddl: str) -> float:
    """The greatest age that the newest row in Druid reaches, until all is well."""
    server.run(ddl)
    worst, calm_since = 0.0, time.monotonic()
    while time.monotonic() - calm_since < 3:
        now = time.monotonic()
        rows = rows_in(TABLE)
        require(rows <= bisect_right(writer.commits, now + 1) + RATE, "rows doubled")
        age = now - writer.commits[min(rows, len(writer.commits)) - 1]
        worst = max(worst, age)
        if age > 1 or server.value("SELECT state FROM druid.status") != "ready":
            calm_since = now
        time.sleep(0.1)
    return worst


def by_hand(datasource: str, rows: int) -> float:
    """Seconds for a supervisor with plain paths, and no fence, to read the topic."""
    fields = [
        {"type": "path", "name": name, "expr": f"$.after.{name}"}
        for name in ("at", "country", "device", "bytes")
    ]
    io = {
        **INPUT,
        "useEarliestOffset": True,
        "startDelay": "PT0S",
        "inputFormat": {"type": "json", "flattenSpec": {"fields": fields}},
    }
    schema = {
        "dataSource": datasource,
        "timestampSpec": {"column": "at"},
        "dimensionsSpec": {"dimensions": ["country", "device"]},
        "metricsSpec": METRICS,
        "granularitySpec": {"queryGranularity": "minute"},
    }
    url = f"{OVERLORD}/druid/indexer/v1/supervisor"
    began = time.monotonic()
    post(url, {"type": "kafka", "spec": {"ioConfig": io, "dataSchema": schema}})
    poll(lambda: rows_in(datasource) >= rows)
    seconds = time.monotonic() - began
    post(f"{url}/{datasource}/terminate", {})
    return seconds


def catching_up(server: Server) -> Figure:
    server.run(f"SELECT druid_pause('{TABLE}')")
    poll(lambda: server.value("SELECT stopped_at FROM druid.supervisor"))
    server.run(f"""
        INSERT INTO {TABLE} SELECT now(), 'C' || n % 20, 'D' || n % 4, n
        FROM generate_series(1, {BACKLOG}) n""")
    by_hand(f"{TABLE}_warm", BACKLOG)
    theirs = by_hand(f"{TABLE}_hand", BACKLOG)
    began = time.monotonic()
    server.run(f"SELECT druid_resume('{TABLE}')")
    poll(lambda: rows_in(TABLE) >= BACKLOG)
    ours = time.monotonic() - began
    return Figure(
        f"One task reads {BACKLOG:,} of Debezium's records",
        f"{ours:.1f} s; {theirs:.1f} s with plain paths",
        ours / theirs,
    )


def main() -> None:
    server = Server()
    server.install()
    server.run(
        f"CREATE TABLE {TABLE} (at timestamptz, country text, device text, bytes int)",
        f"""SELECT druid_evolve(druid_pin('{TABLE}', input => '{json.dumps(INPUT)}',
            format => 'debezium', metrics => '{json.dumps(METRICS)}',
            query_granularity => 'minute'))""",
        f"CALL druid.wait('{TABLE}')",
    )
    figures = [catching_up(server)]

    server.run(f"TRUNCATE {TABLE}", f"SELECT druid_load('{TABLE}', mirror => true)")
    server.run(f"CALL druid.wait('{TABLE}')")
    writer = Writer()
    writer.start()
    poll(lambda: rows_in(TABLE) > RATE)
    changes = {
        "no change": ["SELECT 1"] * ROUNDS,
        "ADD COLUMN": [f"ALTER TABLE {TABLE} ADD c{n} int" for n in range(ROUNDS)],
        "RENAME COLUMN": [
            f"ALTER TABLE {TABLE} RENAME country{n or ''} TO country{n + 1}"
            for n in range(ROUNDS)
        ],
    }
    for name, statements in changes.items():
        ages = [staleness(server, writer, ddl) for ddl in statements]
        figures.append(
            Figure(
                f"A stream's staleness after {name}",
                f"{statistics.median(ages):.1f} s, at most {max(ages):.1f} s",
            )
        )
    writer.writing = False
    writer.join()
    poll(lambda: rows_in(TABLE) == len(writer.commits))
    post(f"{OVERLORD}/druid/indexer/v1/supervisor/{TABLE}/terminate", {})
    save(figures)


main()
