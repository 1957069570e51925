# Ends the preStop hook where there is a volume. A log does not say where in the primary's writes it ends, so a replica that
# starts from one has to copy everything. The snapshot that it saves as it stops does say, and it starts from that instead.
read_modes
if [ "$held" = aof ] && has master_link_status:up && has rdb_bgsave_in_progress:0; then
	# Whatever snapshot there is after this was begun later. If the last save fails there is none, and the log is used.
	: >/data/dump.rdb && echo yes >$rested
fi
exit 0
