# Converts a time of day, such as "10:30:00.5", to microseconds since midnight.
(capture("\\A{{clock_pattern}}\\z") // error(""))
| {{clock_seconds}} * 1000000 + {{clock_fraction}}
