# Cassandra can get its first role only from the stock superuser. So a founder first runs on loopback, and shuts that one out.
# Frames are written by hand, since cqlsh takes a password only in its arguments or from a file, and starts slowly.

uint32() {
	printf '\\x%02x' 0 0 $(($1 >> 8)) $(($1 & 255))
}

# request OPCODE SIZE FORMAT ARG...: fails if the answer is an error, whose text is dropped as it may quote a password.
request() {
	local header
	printf "\x04\x00\x00\x00\x$1$(uint32 "$2")$3" "${@:4}" >&3
	header=($(dd bs=1 count=9 <&3 | od -An -tu1))
	dd bs=1 count=$((header[7] << 8 | header[8])) <&3 >/dev/null
	((header[4]))
}

# cql ROLE PASSWORD STATEMENT
cql() (
	LC_ALL=C
	login=$((${#1} + ${#2} + 2))
	exec 3<>/dev/tcp/127.0.0.1/9042 &&
		request 01 22 '\x00\x01\x00\x0bCQL_VERSION\x00\x053.0.0' &&
		request 0f $((login + 4)) "$(uint32 $login)\x00%s\x00%s" "$1" "$2" &&
		request 07 $((${#3} + 7)) "$(uint32 ${#3})%s\x00\x01\x00" "$3"
) 2>/dev/null

seal() {
	local server password=${HOLDFAST_OPERATOR_PASSWORD%$'\n'} quote="'"
	# A lone server could not meet a replication factor.
	configure 127.0.0.1 127.0.0.1 '^(client_encryption_options|default_keyspace_rf|minimum_replication_factor_[a-z_]*):'
	JVM_EXTRA_OPTS+=" -Dcassandra.superuser_setup_delay_ms=500 -Dcassandra.skip_wait_for_gossip_to_settle=0 -Dcassandra.shutdown_announce_in_ms=0" \
		cassandra -f -R &
	server=$!
	until cql "$operator_role" "$password" "ALTER ROLE cassandra WITH LOGIN = false AND SUPERUSER = false"; do
		kill -0 $server 2>/dev/null || exit 1
		cql cassandra cassandra "CREATE ROLE '$operator_role' WITH PASSWORD = '${password//$quote/$quote$quote}' AND LOGIN = true AND SUPERUSER = true" ||
			sleep 0.5
	done
	kill $server
	# 143 is an orderly end, after which the roles are on disk.
	wait $server || (($? == 143)) || exit 1
	note "$kept/sealed" yes
}
