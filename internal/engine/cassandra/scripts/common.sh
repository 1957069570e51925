# A note is a file of one line. Those in $kept last as long as the data, and those in $now as long as the server's process.
# They are stored data: a pod's scripts may be many releases older than the driver's, which notes.go describes.
kept=/var/lib/cassandra/holdfast now=/run/holdfast/notes

note() {
	printf '%s\n' "$2" >"$1~" && mv "$1~" "$1"
}

fail() {
	echo "$*" >&2
	exit 1
}
