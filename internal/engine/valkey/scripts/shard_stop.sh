# Holds SIGTERM back, for at most 20 seconds, while a stop would do harm in cluster mode.

observe() {
	info=$(ask INFO server persistence replication errorstats) || return
	has uptime_in_seconds: || return
	now=${info#*uptime_in_seconds:}
	now=${now%%[!0-9]*}
	moved=0
	! has errorstat_MOVED: || moved=${info#*errorstat_MOVED:count=}
	moved=${moved%%[!0-9]*}
}

has_slots() {
	own=$(ask CLUSTER NODES)$nl
	own=${own#*myself,}
	case ${own%%"$nl"*} in *connected) return 1 ;; esac
}

needed() {
	# The operator hands over when it sees that the pod is being deleted.
	has role:master && ! has connected_slaves:0 && has_slots && return
	# Clients that are still being sent on from here have yet to learn the new map, and would lose their way.
	[ "$moved" != "$moved_before" ] && return
	# A server that is writing its first log, as after a full sync, drops the signal and would run until it is killed.
	has aof_rewrite_in_progress:1 || has aof_rewrite_scheduled:1
}

observe || exit 0
deadline=$((now + 20)) moved_before=0
while needed && [ "$now" -lt "$deadline" ]; do
	moved_before=$moved
	# The CLI's interval stands in for sleep.
	ask -r 2 -i 0.1 PING >/dev/null
	observe || break
done
exit 0
