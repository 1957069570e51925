# Holds SIGTERM back, for at most 20 seconds, while a stop would do harm.

# A second try gets past the operator closing all connections after a handover.
observe() {
	info=$(ask INFO server persistence replication) || info=$(ask INFO server persistence replication) || return
	has uptime_in_seconds: || return
	now=${info#*uptime_in_seconds:}
	now=${now%%[!0-9]*}
}

needed() {
	# The operator hands over when it sees that the pod is being deleted. Until it has moved the other replicas,
	# they follow through this one, and without it a fenced heir would refuse writes.
	has connected_slaves:0 || return 0
	# The role changes before the heir has taken over.
	has master_failover_state:failover-in-progress && return
	# A server that is writing its first log, as after a full sync, drops the signal and would run until it is killed.
	has aof_rewrite_in_progress:1 || has aof_rewrite_scheduled:1
}

observe || exit 0
deadline=$((now + 20))
while needed && [ "$now" -lt "$deadline" ]; do
	# The CLI's interval stands in for sleep.
	ask -r 2 -i 0.05 PING >/dev/null
	observe || break
done

# If the operator died in the middle of a handover, this is all that tells whether it went through.
if has role:master; then
	: >/data/holdfast-stepped-down
elif ! has master_port:0; then
	echo yes >/data/holdfast-stepped-down
fi
