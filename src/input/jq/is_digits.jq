# True if a string has one or more ASCII digits, and nothing else.
(explode | length > 0 and min > 47 and max < 58)
