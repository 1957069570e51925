# What the driver runs in a pod. $1 is the address that it expects, since a pod of that name may be another by now.
[[ $1 == "$HOLDFAST_POD_IP" ]] || fail "the pod has been replaced"
[[ -e $now/process ]] || fail "the container is starting"
shift

# The server is process 1, and reaps nobody. A process that has ended has no working folder.
at_work() {
	[[ -e $now/$1-process && -e /proc/$(<"$now/$1-process")/cwd ]]
}

# Prints each note behind its name. Work is looked at first, so that a result is never missed.
notes() {
	local slot file line
	for slot in job chore; do
		! at_work $slot || echo "$slot-at-work yes"
	done
	for file in "$kept"/* "$now"/*; do
		! read -r line 2>/dev/null <"$file" || echo "${file##*/} $line"
	done
	sed -n 's/^\([rw]char\):/\1/p' "/proc/$(<"$now/process")/io" 2>/dev/null
	echo end yes
}

# order ORDER SEEDS [NOTE VALUE]...: the order goes last, as it starts the server.
order() {
	local order=$1 seeds=$2
	[[ ! -e $kept/order ]] || return 0
	[[ ! $seeds ]] || note "$now/seeds" "$seeds" || return
	for ((i = 3; i < $#; i += 2)); do
		note "$kept/${!i}" "${*:i+1:1}" || return
	done
	note "$kept/order" "$order" && sync "$kept"/* "$kept"
}

# start SLOT ID COMMAND...: runs a command in the background, where it outlives the operator.
start() {
	local slot=$1 id=$2 last=
	shift 2
	[[ ! -e $now/$slot ]] || read -r last _ <"$now/$slot"
	if [[ $last == "$id" ]] && { [[ $slot == job ]] || at_work "$slot"; }; then
		return
	fi
	! at_work "$slot" || fail "it is busy with $last"
	note "$now/$slot" "$id Running"
	work "$slot" "$id" "$@" </dev/null &>/dev/null &
	note "$now/$slot-process" $!
}

work() {
	local slot=$1 id=$2 log=/var/log/cassandra/holdfast-$1.log
	shift 2
	trap '' HUP
	if ("$@") &>"$log"; then
		note "$now/$slot" "$id Succeeded"
		return
	fi
	note "$now/$slot" "$id Failed $({ grep -iE -m1 '^(error|nodetool):' "$log" || tail -n1 "$log"; } | cut -c-300)"
	# The operator starts a chore again as soon as this ends.
	[[ $slot == job ]] || sleep 10
}

# It shares the container's memory with the server.
nodetool() {
	MAX_HEAP_SIZE=128m HEAP_NEWSIZE=32m command nodetool "$@"
}

# A member that restarts near the end has to stream its data in again, so it must not be its own seed.
# On 5.0, nodetool succeeds at once where an earlier call is still at work.
leave() {
	note "$kept/leaving" yes && nodetool decommission || return
	nodetool netstats | grep -q '^Mode: DECOMMISSIONED' || fail "an earlier decommission is still at work"
	note "$kept/departed" yes
}

clean() {
	nodetool cleanup && note "$kept/cleaned-for" "$1"
}

repair() {
	nodetool repair --full --in-local-dc && rm "$kept/unrepaired"
}

fetch_roles() {
	nodetool repair --full system_auth
}

# Fails either way, so that the operator tries to log in again only after a while.
seek_roles() {
	fetch_roles >/dev/null 2>&1
	fail "admin cannot log in: spec.auth needs the password that it has in the ring's other datacenters"
}

# settle_in [fetch]
settle_in() {
	{ [[ ! $1 ]] || fetch_roles; } && rm "$kept/pioneer"
}

# The readiness probe writes the keystore, once the kubelet has brought the Secret.
reload() {
	for _ in {1..30}; do
		if [[ $(<"$now/keystore") == "$1" ]]; then
			nodetool reloadssl && note "$now/served" "$1"
			return
		fi
		sleep 1
	done
	fail "the pod does not have the new Secret, or cannot use its key"
}

# snapshot JOB TAG OPTION...: what a restart has cut short is cleared, and no other snapshot ever is.
snapshot() {
	local job=$1 tag=$2
	shift 2
	if grep -qsFx "$job" "$kept/snapshot"; then
		nodetool clearsnapshot -t "$tag" || return
	elif compgen -G "$kept/../data/*/*/snapshots/$tag" >/dev/null; then
		fail "there is a snapshot $tag already"
	fi
	note "$kept/snapshot" "$job" && nodetool snapshot -t "$tag" "$@"
}

"$@"
