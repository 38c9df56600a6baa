# Converts padded base64 to lower-case hexadecimal.
if length % 4 == 0 then . else error("") end

# $n is the length of the result.
| (split("=")[0] // "" | length * 3 / 4 | floor | . * 2) as $n

# $b has the 6-bit values of a-z, A-Z, "=", 0-9, "/" and "+", in that order.
| [
    explode[]
    | if . > 96 then . - 71
      elif . > 64 then . - 65
      elif . == 61 then 0
      elif . > 47 then . + 4
      elif . == 47 then 63
      else 62
      end
  ] as $b

# Each two of them make three hexadecimal digits.
| [
    range(0; $b | length; 2)
    | $b[.] * 64 + $b[. + 1]
    | (. / 256 | floor + 0), (. / 16 | floor + 0) % 16, . % 16
    | if . > 9 then . + 87 else . + 48 end
  ]
| .[0:$n]
| implode
