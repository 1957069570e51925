# Every script begins with this one. The kubelet rewrites a doubled dollar sign in a command, so none may appear.
nl='
'
operator_password=${HOLDFAST_OPERATOR_PASSWORD%"$nl"}

# ask sends its arguments as a command, or else each line of its input.
# The admin port has no TLS, and is not held up by a pause, a takeover or maxclients.
ask() {
	REDISCLI_AUTH=$operator_password redis-cli -h 127.0.0.1 -p "$admin_port" "$@"
}

# has reports whether a line of $info starts with $1.
has() {
	case $nl$info in *"$nl$1"*) return 0 ;; esac
	return 1
}
