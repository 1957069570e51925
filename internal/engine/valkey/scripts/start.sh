# Starts the server, with the cluster's config and then what only this pod knows.
set -e

# users leaves those of the ACL file to follow.sh, as a bad line here would keep the server from starting.
users() {
	own=${HOLDFAST_OPERATOR_PASSWORD%"$nl"}
	if [ -z "$own" ]; then
		echo "the operator's password is empty: set the key \"password\" of its Secret" >&2
		exit 1
	fi
	quote ">$own"
	printf 'user %s on %s ~* &* +@all\n' "$user" "$quoted"
	quote "$own"
	printf 'masteruser %s\nmasterauth %s\n' "$user" "$quoted"
	uses password || return 0
	read_passwords
	keep_passwords || :
	# With no password, nobody gets in.
	kept passwords
	printf 'user default on %s ~* &* +@all\n' "$text"
}

# certificate names the last files that were found good, which follow.sh brings up to date before the pod is ready.
# A server may refuse them once they have expired, so starts that fail take turns with the Secret's own.
certificate() {
	uses tls.crt || return 0
	kept certificate
	if [ -n "$text" ] && [ ! -s /run/holdfast/unproven ]; then
		echo yes >/run/holdfast/unproven
		set -- "$text.crt" "$text.key" "$text.ca"
	else
		: >/run/holdfast/unproven
		set -- $tls/tls.crt $tls/tls.key $tls/ca.crt
	fi
	printf 'tls-cert-file %s\ntls-key-file %s\ntls-ca-cert-file %s\n' "$@"
}

# A crash in the middle of a save or a sync leaves a file that the server never removes.
for file in /data/temp-*.rdb /data/temp-rewriteaof-*.aof; do
	[ ! -f "$file" ] || : >"$file"
done

{
	echo 'include /etc/holdfast/config'
	storage
	echo 'unixsocket /run/holdfast/server.sock'
	users
	certificate
	role
} >/run/holdfast/server.conf
: >/run/holdfast/taken
unset HOLDFAST_OPERATOR_PASSWORD

# The stock entrypoint of Redis 8 loads the bundled modules.
set -- "$server" /run/holdfast/server.conf
if command -v docker-entrypoint.sh >/dev/null; then
	exec docker-entrypoint.sh "$@"
fi
exec "$@"
