# Gives PostgreSQL's spelling of a string that means NaN or an infinity, and
# null for any other string.
{"nan": "NaN",
 "infinity": "Infinity", "positive_infinity": "Infinity",
 "-infinity": "-Infinity", "negative_infinity": "-Infinity"}[ascii_downcase]
