# Holds SIGTERM back, while a stop would do harm in cluster mode.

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
	# Clients that are still being sent on from here have yet to learn the new map, and would lose their way.
	# That can take a client over a minute, if it first asks for the map at the addresses of pods that are gone.
	[ "$moved" != "$moved_before" ] && [ "$now" -lt $((start + 120)) ] && pause=0.25 && return
	[ "$now" -lt $((start + 20)) ] || return
	pause=0.05
	# The operator hands over when it sees that the pod is being deleted.
	has role:master && ! has connected_slaves:0 && has_slots && return
	# A server that is writing its first log, as after a full sync, drops the signal and would run until it is killed.
	has aof_rewrite_in_progress:1 || has aof_rewrite_scheduled:1
}

observe || exit 0
start=$now moved_before=0
while needed; do
	moved_before=$moved
	# The CLI's interval stands in for sleep.
	ask -r 2 -i "$pause" PING >/dev/null
	observe || break
done
