"""Memory and connections in a load with more in one bucket than Druid's heap holds."""

import re
import threading
import time
from contextlib import suppress
from pathlib import Path

from events import ROWS_A_DAY, Events
from figures import Figure, require, save
from servers import Server, private_mb

ALLOWANCE_MB = 50  # beyond work_mem
KINDS = {
    "Druid's sessions": "druid_reader",
    "worker": "pg_druid worker",
    "scanner": "pg_druid scanner",
    "waiting session": r"\[local\]",
    "others": "",
}


def sample(server: Server, peaks: dict[str, float], done: threading.Event) -> None:
    while not done.wait(0.1):
        for pid in [server.postmaster, *server.children()]:
            with suppress(OSError):  # it has just ended
                title = Path(f"/proc/{pid}/cmdline").read_text()
                kind = next(k for k, mark in KINDS.items() if re.search(mark, title))
                peaks[kind] = max(peaks[kind], private_mb(pid))


def connections_left(server: Server) -> int:
    query = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'druid_reader'"
    deadline = time.monotonic() + 10
    while (left := server.value(query)) and time.monotonic() < deadline:
        time.sleep(0.1)
    return left


def main() -> None:
    maker = Server()
    maker.install()
    spread = 10 * ROWS_A_DAY
    events = Events(
        maker,
        days=100,
        day_of_row=f"""CASE WHEN n < {spread} THEN n::float8 / {ROWS_A_DAY}
            ELSE 10 + (n - {spread})::float8 / {9 * spread} END""",
    )
    maker.connection.close()  # the memory that built the index is not ours
    server = events.server = Server()

    peaks, done = dict.fromkeys(KINDS, 0.0), threading.Event()
    threading.Thread(target=sample, args=(server, peaks, done), daemon=True).start()
    spent = events.load_checked()
    done.set()

    states = server.rows("SELECT state, count(*) FROM druid.batches GROUP BY 1")
    require(states == [("verified", 11)], f"the buckets are {states}")
    left = connections_left(server)
    require(left == 0, f"Druid left {left} connections behind")
    limit = ALLOWANCE_MB + server.value(
        "SELECT setting::int / 1024 FROM pg_settings WHERE name = 'work_mem'"
    )
    memory = ", ".join(f"{kind} {size:.1f} MB" for kind, size in peaks.items())
    require(0 < max(peaks.values()) <= limit, f"the limit is {limit} MB: {memory}")
    save(
        [
            Figure(
                f"Load of {events.rows:,} rows, nine tenths in one bucket",
                f"{spent:.0f} s; exact; {left} connections left",
            ),
            Figure("Its peak private memory", memory),
        ]
    )


main()
