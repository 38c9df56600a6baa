"""Writes to a pinned table: pgbench, single inserts, and bulk COPY and UPDATE.

A second bare server shows what the noise is.
"""

import re
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import listener
from figures import SHRINK, Figure, interleave, ratio, require, save
from servers import PORT, Server

TRANSACTIONS = 1500 // SHRINK
ROWS = 300_000 // SHRINK
INSERT = Path("results/insert.sql").absolute()
DATA = Path("results/rows.copy").absolute()


def pgbench(server: Server, *arguments: str) -> str:
    command = ["pgbench", "-h", str(server.directory), "-p", str(PORT), *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def transaction(clients: int, script: list[str], server: Server) -> float:
    """Microseconds for each."""
    counts = ["-c", str(clients), "-t", str(TRANSACTIONS // clients)]
    output = pgbench(server, "-n", "-M", "prepared", *counts, *script)
    return 1e6 / float(re.findall(r"tps = ([\d.]+)", output)[0])


def bulk(before: list[str], statement: str, server: Server) -> float:
    """Microseconds for each row."""
    server.run("TRUNCATE events", *before, "CHECKPOINT")
    began = time.perf_counter()
    server.run(statement)
    return (time.perf_counter() - began) * 1e6 / ROWS


def compare(
    what: str,
    servers: dict[str, Server],
    rounds: int,
    target: float | None,
    cost: Callable[[Server], float],
) -> Figure:
    spent = interleave(rounds, {name: partial(cost, s) for name, s in servers.items()})
    noise = [a / b for a, b in zip(spent["twin"], spent["bare"], strict=True)]
    low, middle, high = statistics.quantiles(noise)
    measured = (
        f"{statistics.median(spent['pg_druid']):.3g} µs, bare "
        f"{statistics.median(spent['bare']):.3g} µs; a second bare server "
        f"{middle:.2f}x, quartiles {low:.2f}x and {high:.2f}x"
    )
    return Figure(what, measured, ratio(spent["pg_druid"], spent["bare"]), target)


def main() -> None:
    servers = {name: Server(name) for name in ("bare", "twin", "pg_druid")}
    ours = servers["pg_druid"]
    for server in servers.values():
        pgbench(server, "-i", "-s", "4")
        server.run("""
            CREATE TABLE events (at timestamptz, region text, n int)
                WITH (autovacuum_enabled = off);
            CREATE INDEX ON events (at)""")
    INSERT.write_text("INSERT INTO events VALUES (now(), 'eu', 1)\n")
    ours.run(f"""
        COPY (SELECT now() - n * interval '10 s', 'eu', n
              FROM generate_series({ROWS}, 1, -1) n) TO '{DATA}'""")
    listener.start()
    ours.install(listener.URL, listener.URL)
    for table in ("pgbench_history", "events"):
        ours.run(f"SELECT druid_evolve(druid_pin('{table}', refresh => '1 day'))")
    ours.rest()

    one, several = partial(transaction, 1), partial(transaction, 4)
    insert, copy = ["-f", str(INSERT)], f"COPY events FROM '{DATA}'"
    figures = [
        compare("pgbench, 1 client", servers, 30, 1.05, partial(one, [])),
        compare("pgbench, 4 clients", servers, 30, 1.05, partial(several, [])),
        compare("A lone INSERT", servers, 60, None, partial(one, insert)),
    ]
    require(ours.process("worker") is None, "transactions woke the worker")
    logged = ours.value("SELECT count(*) FROM druid.change_log")
    require(0 < logged < 20, f"the change log has {logged} rows")
    update = partial(bulk, [copy], "UPDATE events SET n = n + 1")
    figures += [
        compare("Bulk COPY", servers, 9, 1.3, partial(bulk, [], copy)),
        compare("Bulk UPDATE", servers, 9, 1.3, update),
    ]
    save(figures)


main()
