"""Many contracts altered in one migration, and the worker's memory over many jobs.

One table in twenty has rows, so that a real Druid is done in minutes.
"""

import itertools
import time
from dataclasses import dataclass
from datetime import datetime

from events import ask, unique
from figures import SHRINK, Figure, require, save
from servers import OVERLORD, Server, cpu_seconds, poll, private_mb

CONTRACTS = 1000 // SHRINK
JOBS = 10_000 // SHRINK
WITH_ROWS = 20
LIMIT_MB = 50
GROWTH_MB = 1


@dataclass
class Migration:
    """Milliseconds for each contract."""

    transaction: float
    worker_cpu: float
    until_done: float


def worker_of(server: Server) -> int:
    poll(lambda: server.process("worker"), 0.01)
    return server.process("worker") or 0


def start(server: Server, tables: list[str]) -> None:
    """The rows come later, and wait for the migration: it is their only load."""
    server.create_tables(tables, pin=True)
    server.run(
        "SELECT druid_alter(name, refresh => '1 day'), druid_evolve(name) "
        "FROM druid.status WHERE state = 'pinned'"
    )
    server.drain()


def migrate(server: Server, tables: list[str], column: str) -> Migration:
    for table in tables[::WITH_ROWS]:
        server.run(f"INSERT INTO {table} VALUES (now(), 'DE', 'phone', 1, 1)")
    server.rest()
    began = time.perf_counter()
    server.run(";".join(f"ALTER TABLE {t} ADD {column} int DEFAULT 1" for t in tables))
    committed = time.perf_counter()
    worker = worker_of(server)
    server.drain()
    each = 1000 / len(tables)
    return Migration(
        (committed - began) * each,
        cpu_seconds(worker) * each,
        (time.perf_counter() - began) * each,
    )


def tasks_at_once(prefix: str) -> tuple[int, int]:
    """By the Overlord's own records: the most at one time, and how many in all."""
    steps = []
    for task in ask(f"{OVERLORD}/druid/indexer/v1/tasks?state=complete"):
        if task["dataSource"].startswith(prefix):
            created = datetime.fromisoformat(task["createdTime"]).timestamp()
            steps += [(created, 1), (created + task["duration"] / 1000, -1)]
    return max(itertools.accumulate(step for _, step in sorted(steps))), len(steps) // 2


def memory_over_jobs(server: Server, tables: list[str]) -> list[float]:
    """After each tenth of the jobs. Each asks the Broker, and reads its table."""
    loaded = tables[::WITH_ROWS]
    worker, sizes = worker_of(server), []
    for _ in range(10):
        server.run(f"""
            SELECT druid_load(name) FROM unnest(ARRAY{loaded}) name,
                generate_series(1, {JOBS // 10 // len(loaded)})""")
        server.drain()
        sizes.append(private_mb(worker))
    require(server.process("worker") == worker, "the worker was replaced meanwhile")
    return sizes


def main() -> None:
    server = Server()
    server.install()
    prefix = unique("fleet")
    tables = [f"{prefix}_{number}" for number in range(CONTRACTS)]
    tenth = tables[: CONTRACTS // 10]

    start(server, tenth)
    few = migrate(server, tenth, "first")
    start(server, tables[len(tenth) :])
    many = migrate(server, tables, "second")
    migrated_mb = private_mb(worker_of(server))
    sizes = memory_over_jobs(server, tables)

    most, tasks = tasks_at_once(prefix)
    cap = int(server.value("SHOW pg_druid.max_tasks"))
    verified = server.value(
        "SELECT count(*) FROM druid.batches WHERE state = 'verified'"
    )
    require(verified >= len(tables[::WITH_ROWS]), f"{verified} buckets are verified")
    require(most <= cap, f"Druid had {most} tasks at once")
    require(max(migrated_mb, *sizes) < LIMIT_MB, f"the worker grew to {sizes} MB")
    require(max(sizes) - sizes[0] < GROWTH_MB, f"the worker grew: {sizes} MB")
    save(
        [
            *(
                Figure(
                    f"{what}, {CONTRACTS:,} to {len(tenth)} contracts",
                    f"{large:.2f} ms a contract, to {small:.2f} ms",
                    large / small,
                    1,
                )
                for what, large, small in (
                    ("Migration's transaction", many.transaction, few.transaction),
                    ("Migration's worker CPU", many.worker_cpu, few.worker_cpu),
                    ("Migration until verified", many.until_done, few.until_done),
                )
            ),
            Figure("Migration's tasks", f"at most {most} at once, of {tasks}"),
            Figure(
                "The worker's private memory",
                f"{migrated_mb:.1f} MB after the migration, {sizes[0]:.1f} MB after "
                f"{JOBS // 10:,} more jobs, {sizes[-1]:.1f} MB after {JOBS:,}",
            ),
        ]
    )


main()
