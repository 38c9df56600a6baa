"""A checked load of ten million rows, and what a refresh costs afterwards."""

from events import Events
from figures import Figure, require, save
from servers import Server, poll

REFRESHES = 15


def refresh_cost(events: Events) -> tuple[float, float]:
    """Milliseconds of CPU and rows read, for a refresh with its share of the sweep."""
    server, contract = events.server, events.contract
    rows_read = f"""
        SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables
        WHERE relname = '{events.name}'"""
    compared_at = f"SELECT compared_at FROM druid.status WHERE name = '{contract}'"
    loaded_at = (
        f"SELECT max(loaded_at) FROM druid.batches WHERE contract = '{contract}'"
    )

    server.rest()
    server.run("SELECT pg_stat_force_next_flush()")
    cpu, rows = server.cpu_of_ended(), server.value(rows_read)
    loaded, times = server.value(loaded_at), {server.value(compared_at)}

    def has_refreshed_enough() -> bool:
        times.add(server.value(compared_at))
        return len(times) > REFRESHES

    server.run(f"SELECT druid_alter('{contract}', refresh => '1 s')")
    poll(has_refreshed_enough)
    server.drain()
    require(server.value(loaded_at) == loaded, "a refresh loaded what had not changed")
    server.run(f"SELECT druid_unpin('{contract}')")
    server.rest()
    require(server.cpu_of_ended() > cpu, "no CPU was counted")
    return (
        (server.cpu_of_ended() - cpu) * 1000 / REFRESHES,
        (server.value(rows_read) - rows) / REFRESHES,
    )


def main() -> None:
    server = Server()
    server.install()
    server.run("ALTER SYSTEM SET autovacuum = off", "SELECT pg_reload_conf()")
    small, large = Events(server, days=10), Events(server, days=100)
    small.load_checked()  # also warms Druid up
    by_hand, checked = large.load_by_hand(), large.load_checked()
    small_cpu, small_rows = refresh_cost(small)
    large_cpu, large_rows = refresh_cost(large)
    save(
        [
            Figure(
                f"Load of {large.rows:,} rows",
                f"{checked:.1f} s, by hand {by_hand:.1f} s",
                checked / by_hand,
                1,
            ),
            Figure(
                f"Refresh, {large.rows:,} to {small.rows:,} rows",
                f"{large_cpu:.0f} ms of CPU and {large_rows:,.0f} rows read, "
                f"to {small_cpu:.0f} ms and {small_rows:,.0f}",
                large_cpu / small_cpu,
                1,
            ),
        ]
    )


main()
