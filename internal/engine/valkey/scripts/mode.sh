# A server loads either its log (mode aof) or its snapshot (mode rdb), however stale, and ignores the other.
# So the volume records which of them holds the data. start.sh starts in that mode, and switch.sh moves on from it.

# This file is not empty from when a replica stops until it has a log again. See rest.sh.
rested=/data/holdfast-rested

# read_modes sets $wanted from the config, and $held from the volume.
read_modes() {
	wanted=rdb held=
	while read -r line; do
		[ "$line" != 'appendonly yes' ] || wanted=aof
	done </etc/holdfast/config
	[ ! -s /data/holdfast-mode ] || read -r held </data/holdfast-mode
}

# hold records a mode. It writes in place, so that no crash finds the file empty.
hold() {
	echo "$1" 1<>/data/holdfast-mode
}
