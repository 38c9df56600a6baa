# Writes jq programs and SQL queries as C strings: NAME.jq as pgd_NAME_jq, and
# NAME.sql as pgd_NAME_sql. The C file that uses one declares it extern.
#
#   awk -f src/embed.awk FILE... >embedded.c
#
# Indentation and lines of comment are dropped; a comment cannot follow code.
# Lines are joined by one space, or by none just inside ( ) or [ ].
# {{NAME}} stands for the text of the given file with that name and extension.

FNR == 1 {
	name = FILENAME
	sub(/.*\//, "", name)
	sub(/\./, "_", name)
	names[++count] = name
}

{ gsub(/^[ \t]+|[ \t\r]+$/, "") }

/^(#|--|$)/ { next }

{ text[name] = text[name] (text[name] ~ /^$|[[(]$/ || /^[])]/ ? "" : " ") $0 }

function expand(name,    rest, done, part, extension) {
	if (!(name in text)) {
		print "embed.awk: no file gives " name | "cat >&2"
		exit 1
	}
	extension = name
	sub(/.*_/, "_", extension)
	for (rest = text[name]; match(rest, /[{][{][a-z0-9_]+[}][}]/);) {
		done = done substr(rest, 1, RSTART - 1)
		part = substr(rest, RSTART + 2, RLENGTH - 4)
		rest = substr(rest, RSTART + RLENGTH)
		done = done expand(part extension)
	}
	return done rest
}

END {
	print "/* Written by src/embed.awk.  Do not edit. */"
	print "/* clang-format off */"
	for (i = 1; i <= count; i++) {
		string = expand(names[i])
		gsub(/[\\"]/, "\\\\&", string)
		print "extern const char pgd_" names[i] "[];"
		print "const char pgd_" names[i] "[] = \"" string "\";"
	}
}
