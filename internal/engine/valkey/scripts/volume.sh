# storage prints the settings with which the server finds its data.
storage() {
	read_modes
	log=/data/appendonlydir/appendonly.aof.manifest
	[ -s /data/dump.rdb ] || : >$rested
	if [ -s $rested ]; then
		held=rdb
	elif [ -e "$log" ] && [ -s /data/dump.rdb ]; then
		held=${held:-$wanted}
	elif [ -e "$log" ]; then
		held=aof
	elif [ -s /data/dump.rdb ]; then
		held=rdb
	else
		held=$wanted
	fi
	hold "$held"
	: >/run/holdfast/saving
	# What stop.sh noted reaches the operator in INFO, as a setting that only Sentinel uses.
	[ ! -s /data/holdfast-stepped-down ] || echo 'replica-priority 99'
	if [ "$held" = aof ]; then echo 'appendonly yes'; else echo 'appendonly no'; fi
}
