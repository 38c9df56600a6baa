# Converts a string that holds an integer of up to 18 digits, such as "12" or
# "12.00", to a value that Druid reads as a long. "NaN" becomes null.
if {{is_plain}} then
  split(".")
  | if (.[0] | ltrimstr("-") | length) > 18 or (.[1] // "0" | tonumber) != 0 then
      error("")
    else
      .[0]
    end
  # A double could round a longer one. Druid reads a string exactly.
  | if length < 16 then tonumber else . end
elif ascii_downcase == "nan" then
  null
else
  error("")
end
