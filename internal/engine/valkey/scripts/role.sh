# A member may be back with stale data or none, so it is parked until the operator gives it a role.
role() {
	# These files end without a newline, which read reports as a failure.
	read -r name </etc/holdfast/name || :
	read -r lone </etc/holdfast/lone || :
	[ -n "$lone" ] && [ "$lone" = "$name" ] || echo 'replicaof 127.0.0.1 0'
}
