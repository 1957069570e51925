# Starts the server once it is known to have a place in the ring, with the cluster's config and what only this pod knows.
set -e
trap 'kill $(jobs -p) 2>/dev/null || true; wait; exit' TERM

hold() {
	echo "$1"
	until [[ -e $2 ]]; do sleep 0.3; done
}

# resolve NAME...
resolve() {
	getent ahosts "$@" | cut -d' ' -f1 | sort -u
}

# configure ADDRESS SEEDS [PATTERN OF SETTINGS TO LEAVE OUT]
configure() {
	local seeds everywhere=0.0.0.0
	seeds=$(printf '%s\n' $2 | sed 's/.*:.*/[&]/' | tr '\n' ,)
	case $1 in 127.0.0.1) everywhere=$1 ;; *:*) everywhere=:: ;; esac
	{
		grep -Ev "${3:-^$}" /etc/holdfast/config
		printf '%s: "%s"\n' listen_address "$1" broadcast_rpc_address "$1" rpc_address "$everywhere"
		echo "seed_provider: [{class_name: org.apache.cassandra.locator.SimpleSeedProvider, parameters: [{seeds: \"${seeds%,}\"}]}]"
		[[ ! -e $kept/balance ]] || grep -q ^allocate_tokens_ /etc/holdfast/config || echo "allocate_tokens_for_local_replication_factor: 3"
	} >/run/holdfast/cassandra.yaml
}

# Waits until the DNS has this pod. Of any two that start together, one then finds the other, so they cannot form islands.
members() {
	until resolve "$members_service" | grep -Fx "$HOLDFAST_POD_IP" >/dev/null; do sleep 0.3; done
	resolve "$members_service" $additional_seeds
}

# A seed streams no data, and founds a ring where it finds none. Only a member that has its data may be its own seed.
seeds() {
	if [[ -e $kept/joined && ! -e $kept/leaving ]]; then
		members
	elif [[ $order == found && ! -e $kept/leaving ]]; then
		echo "$HOLDFAST_POD_IP"
	elif [[ -e $now/seeds ]]; then
		cat "$now/seeds"
	elif [[ $order == extend && ! -e $kept/leaving ]]; then
		resolve $additional_seeds | grep -Fvx "$HOLDFAST_POD_IP"
	else
		members | grep -Fvx "$HOLDFAST_POD_IP"
	fi
}

rm -rf "$now"
mkdir -p "$kept" "$now"
note "$now/process" $BASHPID

[[ ! -e $kept/departed ]] || hold "This member has left the ring." /never
if grep -qs 'already exists, cancelling join' /var/log/cassandra/system.log; then
	note "$now/displaced" yes
	hold "The ring has this pod's address for another node. Waiting for a new pod." /never
fi
[[ -e $kept/order ]] || hold "The volume is empty. Waiting for the operator to give this member a place in the ring." "$kept/order"
read -r order replaced <"$kept/order"

printf '%s\n' "dc=$datacenter" "rack=${HOLDFAST_RACK:-$default_rack}" >/run/holdfast/rackdc.properties
if [[ $tls ]]; then
	write_keystore
	cp "$now/keystore" "$now/served"
fi

options=(
	-Dcassandra.config=file:///run/holdfast/cassandra.yaml
	-Dcassandra-rackdc.properties=file:///run/holdfast/rackdc.properties
	-Dcassandra.reset_bootstrap_progress=true
	$HOLDFAST_JVM_OPTIONS
)
[[ ! $replaced ]] || options+=("-Dcassandra.replace_address_first_boot=$replaced")
[[ $HOLDFAST_POD_IP != *:* ]] || options+=(-Djava.net.preferIPv4Stack=false)
export JVM_EXTRA_OPTS="${options[*]} $JVM_EXTRA_OPTS" MAX_HEAP_SIZE=${MAX_HEAP_SIZE:-$HOLDFAST_HEAP} HEAP_NEWSIZE=${HEAP_NEWSIZE:-$HOLDFAST_YOUNG}

[[ $order != found || ! $operator_role || -e $kept/sealed ]] || seal
unset HOLDFAST_OPERATOR_PASSWORD

until found=$(seeds) && [[ $found ]]; do
	echo "Waiting for the DNS to name a seed."
	sleep 1
done
configure "$HOLDFAST_POD_IP" "$found"

# A server that finds no role creates the stock superuser, and one that asks the wrong replicas finds none. So none may look.
JVM_EXTRA_OPTS+=" -Dcassandra.superuser_setup_delay_ms=3153600000000"
# OpenShift's group is 0, which the launcher refuses without -R.
exec cassandra -f -R
