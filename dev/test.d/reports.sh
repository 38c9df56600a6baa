# Reports what the sanitizers, assertions and line counters of dev/test saw.
# shellcheck shell=bash disable=SC2034,SC2154

# A worker's failure can escape the tests, as the worker is simply started again.
# The last two patterns are from the memory checks of --enable-cassert.
logs_are_clean() {
	! grep -rE -A 25 --include='*.log' \
		-e 'ERROR: AddressSanitizer|: runtime error: |TRAP: ' \
		-e 'WARNING:  (problem in alloc set|detected write past chunk end)' "$logs"/*/
}

# Prints the selected build's line coverage, and annotates its sources.
report_coverage() {
	local out=$logs/coverage notes
	install_packages gcovr
	mkdir "$out"
	for notes in "$tree"/src/*/*.gcno; do
		[[ -f ${notes%.gcno}.c ]] || rm "$notes"
	done
	env -C "$tree" gcovr -j "$(nproc)" --filter src/ --gcov-ignore-parse-errors \
		--txt "$out/missing.txt" --csv "$out/totals.csv" --html-details "$out/index.html"
	echo
	awk -F , 'function row(name, run, all) {
			printf "%5.1f%% %6d of %6d  %s\n", all ? 100 * run / all : 100, run, all, name
		}
		NR > 1 { row($1, $3, $2); run += $3; all += $2 }
		END { row("lines in total", run, all) }' "$out/totals.csv"
	echo "The annotated sources are in $out/index.html, and the lines not run in missing.txt"
}
