# Passes once the server has its data and a role, and is a primary or streams from one.
unready() {
	echo "$1"
	exit 1
}

# An idle primary sends its replicas nothing, so they could not tell it from a lost one. WAIT makes it ping them.
info=$(printf '%s\n' 'INFO persistence replication' 'ACL LIST' 'WAIT 0 1' | ask)
has loading:1 && unready 'loading data'
has loading:0 || unready 'the server does not answer'
has "user $replica_user on" || unready 'waiting for the operator to give it a role'
has role:master || { has master_link_status:up && has slave_repl_offset:; } || unready 'not linked to a primary'
