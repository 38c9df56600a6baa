# Runs dev/test's pg_regress and isolation tests.
# shellcheck shell=bash disable=SC2034,SC2154

# accept_result RESULT EXPECTED SUITE
# What differs without preloading becomes pg_regress's alternative, NAME_1.out.
accept_result() {
	local target=$root/$2
	if [[ $3 == unloaded ]]; then
		target=${target%.out}_1.out
		if cmp -s "$1" "$root/$2"; then
			rm -fv "$target"
			return
		fi
	fi
	! cmp -s "$1" "$target" || return 0
	install -D -m 644 "$1" "$target"
	echo "wrote   ${target#"$root/"}: read it before you commit it"
}

# run_suite regress|unloaded|isolation NAME...
run_suite() {
	local suite=$1 out=$logs/$build_name-$1 name expected=test/expected preload=pg_druid
	shift
	(($#)) || return 0
	local chosen=" $* " tests=(setup) lists
	for name; do
		[[ $name == setup ]] || tests+=("$name")
	done
	lists=(REGRESS="${tests[*]}" ISOLATION=)
	case $suite in
		unloaded) preload='' ;;
		isolation) tests=("$@") lists=(REGRESS= ISOLATION="$*") ;;
	esac

	# Without an expected file, pg_regress would give up on the later tests.
	user_dir "$tree/$expected"
	for name in "${tests[@]}"; do as_user touch "$tree/$expected/$name.out"; done

	start_server "$out" "shared_preload_libraries = '$preload'" 'max_prepared_transactions = 10'
	spawn env PGHOST="$out" "${make[@]}" installcheck "${lists[@]}" \
		EXTRA_REGRESS_OPTS="--outputdir=$out" >"$out/make.log" 2>&1
	wait $! || true
	stop_servers "$out"

	for name in "${tests[@]}"; do
		local result=$out/results/$name.out
		if grep -qE "^(test $name +\.\.\. ok|ok [0-9]+ +- $name) " "$out/make.log"; then
			pass "$build_name $suite $name"
		else
			fail "$build_name $suite $name"
			if [[ -f $result ]]; then
				diff -u "$tree/$expected/$name.out" "$result" | show || true
			else
				tail "$out/make.log" | show
			fi
		fi
		if [[ $accept && -f $result && $chosen == *" $name "* ]]; then
			accept_result "$result" "$expected/$name.out" "$suite"
		fi
	done
}
