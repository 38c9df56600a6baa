"""druid_adopt, druid_verify and druid_diagnose on a datasource of 10,000 segments."""

import json
import statistics
import time

from events import METRICS, ask, unique
from figures import SHRINK, Figure, require, save
from servers import BROKER, Server, cpu_seconds, status

SEGMENTS = 10_000 // SHRINK
ROUNDS = 3
LIMIT_MB = 100


def create(server: Server, name: str) -> None:
    """Ten rows an hour, loaded by a contract that druid_adopt will replace."""
    server.run(
        f"""
        CREATE TABLE {name} AS
        SELECT timestamptz '2024-01-01Z' + n * interval '6 min' AS event_time,
               'c' || n % 3 AS country, 'd' || n % 2 AS device, n % 7 AS session_len,
               n::bigint AS resp_bytes
        FROM generate_series(0, {SEGMENTS * 10 - 1}) n;
        CREATE INDEX ON {name} (event_time);
        SELECT druid_pin('{name}', segment_granularity => 'hour', refresh => '0',
            query_granularity => 'hour', metrics => '{json.dumps(METRICS)}');
        SELECT druid_evolve('{name}')""",
        f"CALL druid.wait('{name}')",
    )
    count = f"SELECT COUNT(*) AS n FROM sys.segments WHERE datasource = '{name}'"
    found = ask(f"{BROKER}/druid/v2/sql", {"query": count})[0]["n"]
    require(found == SEGMENTS, f"Druid has {found} segments")


def once(findings: str, before: str) -> tuple[float, float, float]:
    """Seconds, seconds of CPU and peak megabytes, in a new session."""
    Server().run(before)
    session = Server()
    began = time.perf_counter()
    found = session.value(f"SELECT count(*) FROM {findings}")
    spent = time.perf_counter() - began
    require(found == 0, f"{found} rows from {findings}")
    cost = spent, cpu_seconds(session.pid), status(session.pid, "VmHWM") / 1024
    session.connection.close()
    return cost


def measure(function: str, findings: str, before: str = "SELECT") -> Figure:
    costs = [once(findings, before) for _ in range(ROUNDS)]
    seconds, cpu, peaks = zip(*costs, strict=True)
    require(max(peaks) < LIMIT_MB, f"{function} took {max(peaks):.0f} MB")
    return Figure(
        f"{function} on {SEGMENTS:,} segments",
        f"{statistics.median(seconds):.1f} s, at first {seconds[0]:.1f} s; "
        f"{statistics.median(cpu):.1f} s of our CPU; {max(peaks):.0f} MB",
    )


def main() -> None:
    server, name = Server(), unique("hourly")
    server.install()
    create(server, name)
    save(
        [
            measure(
                "druid_adopt",
                f"druid_adopt('{name}', refresh => '0') AS name WHERE name IS NULL",
                before=f"SELECT druid_unpin('{name}')",
            ),
            measure("druid_verify", f"druid_verify('{name}') WHERE ok IS NOT TRUE"),
            measure("druid_diagnose", f"druid_diagnose('{name}')"),
        ]
    )


main()
