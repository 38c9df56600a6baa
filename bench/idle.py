"""Wake-ups of a server whose contracts have nothing new."""

import time

import listener
from figures import Figure, require, save
from servers import Server, status

CONTRACTS = 100
SECONDS = 30
REFRESH = 12


def watch(server: Server) -> tuple[int, int]:
    """How often the launcher woke, by the kernel's count, and workers started."""
    launcher = server.process("launcher") or 0
    before = status(launcher, "voluntary_ctxt_switches")
    workers = set()
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        workers.add(server.process("worker"))
        time.sleep(0.5)  # a worker stays for five seconds
    return status(launcher, "voluntary_ctxt_switches") - before, len(workers - {None})


def main() -> None:
    server = Server()
    listener.start()
    server.install(listener.URL, listener.URL)
    tables = [f"events_{number}" for number in range(CONTRACTS)]
    server.create_tables(tables, pin=True)

    # An ANALYZE would make every process of the server catch up with it.
    server.run("ALTER SYSTEM SET autovacuum = off", "SELECT pg_reload_conf()")
    server.run("SELECT druid_evolve(name) FROM druid.contracts")
    server.rest()
    time.sleep(1)  # the launcher has yet to hear that the worker left
    woke, workers = watch(server)
    require(woke == workers == 0, f"{woke} wake-ups and {workers} workers for nothing")
    idle = f"{woke} wake-ups and {workers} workers in {SECONDS} s"

    server.run(f"SELECT druid_alter('{tables[0]}', refresh => '{REFRESH} s')")
    server.rest()
    _, workers = watch(server)
    require(0 < workers <= SECONDS // REFRESH + 1, f"{workers} workers started")
    save(
        [
            Figure(f"Idle, {CONTRACTS} started contracts", idle),
            Figure(
                f"Idle, but for one refresh every {REFRESH} s",
                f"{workers} workers in {SECONDS} s",
            ),
        ]
    )


main()
