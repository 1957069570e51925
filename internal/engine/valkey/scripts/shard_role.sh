# A member may be back with stale data or none, and still think that it is a primary. A server in cluster mode cannot
# be made a replica of nobody, so it is parked in another way: no replica can log in, and with none it takes no writes.
# Each shard has a user of its own for that, so a replica never copies another shard's pod that has its primary's old address.
role() {
	# These files end without a newline, which read reports as a failure.
	read -r name </etc/holdfast/name || :
	read -r lone </etc/holdfast/lone || :
	switch=on
	if [ -z "$lone" ] || [ "$lone" != "$name" ]; then
		switch=off
		echo 'min-replicas-to-write 1'
	fi
	quote ">$own"
	printf 'user %s %s %s +psync +sync +replconf +ping\n' "$user-${name%-*}" $switch "$quoted"
	printf 'masteruser %s\n' "$user-${name%-*}"
	printf 'cluster-announce-ip %s\nreplica-announce-ip %s\n' "$HOLDFAST_POD_IP" "$HOLDFAST_POD_IP"
}
