# Rounds microseconds down to milliseconds, and passes null through.
if . == null then
  null
else
  # The division gives a double, which may be just below the whole number.
  (. - (. % 1000 + 1000) % 1000) / 1000 + 0.5 | floor
  # A sum of whole numbers is a long again.
  | . + 0
end
