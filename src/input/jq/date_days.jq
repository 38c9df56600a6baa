# Converts Debezium's days since 1970 to microseconds. In jq, the length of a
# number is its absolute value.
if length > 2147483648 then
  error("")
# Debezium sends an infinite date as more days than any date that Druid holds.
elif length > 1e8 then
  null
else
  . * 86400000000
end
