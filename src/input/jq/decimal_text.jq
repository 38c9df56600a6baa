# Rewrites a decimal string with no exponent and no needless zeros: "1.50E+2"
# becomes "150". No digit is rounded.
if {{is_plain}} and (ltrimstr("-") | .[0:1] != "0" or .[1:2] == ".") then
  # The usual form can only have trailing zeros.
  (
    if contains(".") then
      until(endswith("0") | not; .[0:-1]) | rtrimstr(".")
    else
      .
    end
  )
else
  {{not_finite}}
  // (
    (
      capture("\\A(?<s>-?)(?<i>[0-9]+)(\\.(?<f>[0-9]*))?([eE](?<e>[-+]?[0-9]{1,3}))?\\z")
      // error("")
    )
    | (.e // "0" | tonumber) as $e
    # Pad the digits on both sides with enough zeros to move the point.
    | ([range($e | length) | "0"] | join("") // "") as $z
    | ($z + .i + (.f // "") + $z) as $d
    | (($z + .i | length) + $e) as $p
    # Put the point at $p, and trim the zeros.
    | .s + ($d[0:$p] + "." + $d[$p:] | capture("\\A0*(?<n>[0-9]+(\\.[0-9]*[1-9])?)").n)
  )
end
| if . == "-0" then "0" else . end
