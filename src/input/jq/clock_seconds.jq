# Gives the whole seconds since midnight in what clock_pattern captured.
(
  (.H // "0" | tonumber) * 3600
  + (.M // "0" | tonumber) * 60
  + (.S // "0" | tonumber)
)
