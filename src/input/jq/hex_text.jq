# Gives the digits of a bytea in PostgreSQL's hex format, such as \x00ff.
capture("\\A\\\\x(?<h>[0-9a-f]*)\\z").h // error("")
