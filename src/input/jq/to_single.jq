# Rounds a number to the 24 bits of a real, and passes anything else through.
# A record has a real's shortest digits, such as 0.1, which as a double differ
# from its value. The factor is 2^29 + 1, as in Veltkamp's splitting.
# Known fault: a number from 2^24 to 2^63 may not be rounded, because Druid's jq
# does exact arithmetic on integers.
if type == "number" then
  (. * 0.5 * 1073741826) as $c | $c - ($c - .)
else
  .
end
