# Holds SIGTERM back, for at most 20 seconds, while a primary has replicas.
# The operator hands over when it sees that the pod is being deleted, and that ends the process.
deadline=$(($(date +%s) + 20))
while info=$(printf '%s\n' 'INFO replication' 'ACL LIST' | ask) && has role:master; do
	if has connected_slaves:0 || [ "$(date +%s)" -ge $deadline ]; then
		# If the operator died in the middle of a handover, this is all that tells that it did not go through.
		# A parked server passes on what it found at its start.
		if has "user $replica_user on" || ! has "user $stepped_down_user "; then
			: >/data/holdfast-led-to-the-end
		fi
		break
	fi
	sleep 0.1
done
exit 0
