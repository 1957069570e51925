# Follows ready.sh in cluster mode. A replica that has a copy is unparked here, so that the cluster can fail over
# to it with no operator.
if has min_slaves_good_slaves:; then
	has master_link_status:up || unready 'parked until the operator has seen its data'
	read -r name </etc/holdfast/name || :
	printf 'ACL SETUSER %s on\nCONFIG SET min-replicas-to-write 0\n' "$user-${name%-*}" | ask >/dev/null
fi
case $(ask CLUSTER INFO) in *cluster_state:ok*) ;; *) unready 'not in touch with most primaries' ;; esac
