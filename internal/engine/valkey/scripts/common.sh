# Every script begins with this one. They may use the shell's builtins, $server and $cli, and nothing else.
# The kubelet rewrites a doubled dollar sign in a command, so none may appear.
nl='
'

# ask sends a command as the operator's user. The socket spares each probe a TLS handshake.
ask() {
	REDISCLI_AUTH=${HOLDFAST_OPERATOR_PASSWORD%"$nl"} "$cli" -s /run/holdfast/server.sock --user "$user" "$@"
}

# has reports whether a line of $info starts with $1.
has() {
	case $info in *"$nl$1"*) return 0 ;; esac
	return 1
}

# await reads $info again, for about a third of a second, until the command "$@" succeeds.
await() {
	for _ in 1 2 3 4 5 6 7 8; do
		"$@" && return
		# The CLI's interval stands in for sleep.
		ask -r 2 -i 0.03 PING >/dev/null
		info=$(ask INFO persistence replication)
	done
	"$@"
}
