# Starts the server, with the cluster's config and then what only this pod knows.
set -e

# Valkey drops this byte from a config file unless it is escaped.
ff=$(printf '\377')

# escape sets $escaped to the password $1 as it is written between double quotes. $2 says whose it is.
escape() {
	rest=${1%"$nl"} escaped=
	if [ -z "$rest" ]; then
		echo "the $2 password is empty: set the key \"password\" of its Secret" >&2
		exit 1
	fi
	while [ -n "$rest" ]; do
		after=${rest#?}
		char=${rest%"$after"}
		case $char in
		\\ | \") char=\\$char ;;
		"$nl") char=\\n ;;
		"$ff") char=\\xff ;;
		esac
		escaped=$escaped$char rest=$after
	done
}

users() {
	escape "$HOLDFAST_OPERATOR_PASSWORD" "operator's"
	printf 'user %s on ">%s" ~* &* +@all\n' "$user" "$escaped"
	printf 'masteruser %s\nmasterauth "%s"\n' "$user" "$escaped"
	if [ -n "${HOLDFAST_CLIENT_PASSWORD+set}" ]; then
		escape "$HOLDFAST_CLIENT_PASSWORD" "clients'"
		printf 'user default on ">%s" ~* &* +@all\n' "$escaped"
	fi
}

# A member may be back with stale data or none, so it is parked until the operator gives it a role.
role() {
	# These files end without a newline, which read reports as a failure.
	read -r name </etc/holdfast/name || :
	read -r lone </etc/holdfast/lone || :
	[ -n "$lone" ] && [ "$lone" = "$name" ] || echo 'replicaof 127.0.0.1 0'
}

# A crash in the middle of a save or a sync leaves a file that the server never removes.
for file in /data/temp-*.rdb /data/temp-rewriteaof-*.aof; do
	[ ! -f "$file" ] || : >"$file"
done

{
	echo 'include /etc/holdfast/config'
	storage
	users
	role
} >/run/holdfast/server.conf
unset HOLDFAST_OPERATOR_PASSWORD HOLDFAST_CLIENT_PASSWORD

# The stock entrypoint of Redis 8 loads the bundled modules.
set -- "$server" /run/holdfast/server.conf
if command -v docker-entrypoint.sh >/dev/null; then
	exec docker-entrypoint.sh "$@"
fi
exec "$@"
