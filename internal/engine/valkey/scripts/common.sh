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
