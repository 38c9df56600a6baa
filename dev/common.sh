# What the scripts in dev/ share: directories, Debian packages and the
# unprivileged user. Sourced, never run.
# shellcheck shell=bash disable=SC2034

set -euo pipefail
shopt -s nullglob
umask 022

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Servers refuse to run as root, and root's home is closed to other users.
if ((EUID == 0)); then
	export PGD_CACHE=${PGD_CACHE:-/var/cache/pg_druid}
	owner=nobody:nogroup
	unprivileged=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
	privileged=()
else
	export PGD_CACHE=${PGD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/pg_druid}
	owner=$(id -u):$(id -g)
	unprivileged=()
	privileged=(sudo)
fi
export PGD_WORK=${PGD_WORK:-/var/tmp/pg_druid-$EUID}

debian_pg_config=/usr/lib/postgresql/15/bin/pg_config

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# Prints the comment at the top of the running script.
usage() {
	sed -n '2,/^$/s/^# \?//p' "$0" >&2
	exit 2
}

# Descriptors 8 and 9 hold locks, which a server must not inherit.
as_user() {
	"${unprivileged[@]}" env HOME="$PGD_WORK" "$@" 8>&- 9>&-
}

# Makes directories that the unprivileged user can write.
user_dir() {
	install -d -o "${owner%:*}" -g "${owner#*:}" "$@"
}

# PGD_WORK has a predictable name in a directory that anyone can write.
make_work_dir() {
	mkdir -p "$PGD_WORK"
	[[ -O $PGD_WORK && ! -L $PGD_WORK ]] ||
		die "$PGD_WORK belongs to another user: set PGD_WORK"
}

# lock DESCRIPTOR WHAT [FLOCK_OPTION]
lock() {
	flock -n "${@:3}" "$1" && return
	echo "Waiting for another run to finish with $2"
	flock "${@:3}" "$1"
}

is_installed() {
	[[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

apt_get() {
	"${privileged[@]}" env DEBIAN_FRONTEND=noninteractive \
		apt-get -qq -y --no-install-recommends -o DPkg::Lock::Timeout=600 "$@" >/dev/null
}

install_packages() {
	local package missing=()
	for package; do
		is_installed "$package" || missing+=("$package")
	done
	((${#missing[@]})) || return 0
	echo "Installing ${missing[*]}"
	apt_get update
	apt_get install "${missing[@]}"
}
