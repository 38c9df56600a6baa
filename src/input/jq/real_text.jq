# Converts a string to a number, or to "NaN", "Infinity" or "-Infinity".
if {{is_plain}} or test("\\A-?[0-9]+(\\.[0-9]*)?([eE][-+]?[0-9]+)?\\z") then
  tonumber
else
  {{not_finite}} // error("")
end
