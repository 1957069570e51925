# Follows ready.sh where there is a volume. Each probe takes one step from the held mode to the wanted one,
# and the record changes only when the new mode's files are whole. The server serves all the while, and so stays ready.
read_modes

log_is_whole() {
	has aof_enabled:1 && has aof_rewrite_in_progress:0 && has aof_rewrite_scheduled:0 && has aof_last_bgrewrite_status:ok
}

# This also undoes a CONFIG SET by hand, after which a restart would load a stale log.
if [ "$wanted" = aof ] && has aof_enabled:0; then
	ask CONFIG SET appendonly yes
fi

# Only a server that has started from its last snapshot is held back: its user counts on a log.
if [ -s $rested ]; then
	[ "$wanted" = rdb ] || await log_is_whole || unready 'writing its append-only file'
	: >$rested
fi

case $held-$wanted in
rdb-aof)
	log_is_whole && hold aof
	;;
aof-rdb)
	has rdb_bgsave_in_progress:0 || exit 0
	if [ ! -s /run/holdfast/saving ] || ! has rdb_last_bgsave_status:ok; then
		ask -e BGSAVE >/dev/null && echo started >/run/holdfast/saving
		exit 0
	fi
	hold rdb && ask CONFIG SET appendonly no
	;;
rdb-rdb)
	has aof_enabled:0 || ask CONFIG SET appendonly no
	;;
esac
# A snapshot that was begun for a switch which has since been called off must not count for a later one.
[ "$wanted" = rdb ] || : >/run/holdfast/saving
exit 0
