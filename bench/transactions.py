"""pgbench's own transaction, which inserts into a pinned table.

A second bare server shows what the noise is.
"""

import re
import statistics
import subprocess
from functools import partial

import listener
from figures import SHRINK, Figure, interleave, ratio, require, save
from servers import PORT, Server

ROUNDS = 30
TRANSACTIONS = 1500 // SHRINK


def pgbench(server: Server, *arguments: str) -> str:
    command = ["pgbench", "-h", str(server.directory), "-p", str(PORT), *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def microseconds(server: Server) -> float:
    output = pgbench(server, "-n", "-M", "prepared", "-t", str(TRANSACTIONS))
    return 1e6 / float(re.findall(r"tps = ([\d.]+)", output)[0])


def main() -> None:
    servers = {name: Server(name) for name in ("bare", "twin", "pg_druid")}
    ours = servers["pg_druid"]
    for server in servers.values():
        pgbench(server, "-i")
    listener.start()
    ours.install(listener.URL, listener.URL)
    ours.run(
        "SELECT druid_pin('pgbench_history', refresh => '1 day')",
        "SELECT druid_evolve('pgbench_history')",
    )
    ours.rest()

    spent = interleave(
        ROUNDS,
        {name: partial(microseconds, server) for name, server in servers.items()},
    )
    require(ours.process("worker") is None, "transactions woke the worker")
    noise = [a / b for a, b in zip(spent["twin"], spent["bare"], strict=True)]
    low, middle, high = statistics.quantiles(noise)
    measured = (
        f"{statistics.median(spent['pg_druid']):.0f} µs, bare "
        f"{statistics.median(spent['bare']):.0f} µs; a second bare server "
        f"{middle:.2f}x, quartiles {low:.2f}x and {high:.2f}x"
    )
    ours_to_bare = ratio(spent["pg_druid"], spent["bare"])
    save([Figure("pgbench transaction", measured, ours_to_bare)])


main()
