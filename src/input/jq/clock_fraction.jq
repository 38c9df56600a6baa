# Gives the microseconds in the fraction that clock_pattern captured. Digits
# after the sixth are dropped.
((.f // "") + "000000" | .[0:6] | tonumber)
