# storage prints the settings with which the server finds no data.
# A full sync leaves a snapshot, and an emptyDir outlives a container.
# No builtin removes a file, so old snapshots are emptied and a new name is taken.
storage() {
	n=0
	while [ -e "/data/dump-$n.rdb" ]; do
		: >"/data/dump-$n.rdb"
		n=$((n + 1))
	done
	echo "dbfilename dump-$n.rdb"
}
