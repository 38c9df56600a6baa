"""A checked load of a million rows, beside a hand-written, unchecked spec."""

import statistics

from events import Events
from figures import Figure, interleave, ratio, save
from servers import Server

ROUNDS = 4


def main() -> None:
    server = Server()
    server.install()
    events = Events(server, days=10)
    events.load_checked()  # warms Druid up
    spent = interleave(
        ROUNDS, {"checked": events.load_checked, "by hand": events.load_by_hand}
    )
    measured = (
        f"{statistics.median(spent['checked']):.1f} s, "
        f"by hand {statistics.median(spent['by hand']):.1f} s"
    )
    checked_to_hand = ratio(spent["checked"], spent["by hand"])
    save([Figure(f"Load of {events.rows:,} rows", measured, checked_to_hand, 1.15)])


main()
