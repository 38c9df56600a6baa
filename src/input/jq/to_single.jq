# Rounds a number to the 24 bits of a real, and passes anything else through.
# A record has a real's shortest digits, such as 0.1, which as a double differ
# from its value. The factor is 2^29 + 1, as in Veltkamp's splitting.
# Druid's jq does exact arithmetic on integers, so the number is first divided
# by 2^200.
if type == "number" then
  (. / 1.6069380442589903e60) as $x | ($x * 536870913) as $c |
  ($c - ($c - $x)) * 1.6069380442589903e60
else
  .
end
