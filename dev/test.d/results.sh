# Counts and prints the results of dev/test.
# shellcheck shell=bash disable=SC2034,SC2154

passed=0 failed=0 skipped=0 failures=()

pass() {
	passed=$((passed + ${2:-1}))
	echo "ok      $1"
}

fail() {
	failed=$((failed + ${2:-1}))
	failures+=("$1")
	echo "FAILED  $1"
}

# Shows the head of a file, or of the standard input, under a failure.
show() {
	awk 'NR <= 150 { print "        " $0 } NR == 151 { print "        ..." }' "$@"
}

# check LABEL COMMAND...: one result, with the command's output if it fails.
check() {
	local log=$logs/${1// /-}.log
	if "${@:2}" >"$log" 2>&1; then
		pass "$1"
	else
		fail "$1"
		show "$log"
	fi
}

print_totals() {
	if ((failed)); then
		printf '\nFailed:\n'
		printf '  %s\n' "${failures[@]}"
		echo "Logs are in $logs"
	fi
	echo "$passed passed, $failed failed$( ((skipped == 0)) || echo ", $skipped skipped")"
}
