# True if a string is a number with no exponent or plus sign, such as -12.5.
(
  ltrimstr("-") | split(".")
  | length < 3
    and (.[0] // "" | {{is_digits}})
    and (.[1] // "0" | {{is_digits}})
)
