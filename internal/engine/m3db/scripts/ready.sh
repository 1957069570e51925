get() { curl --fail --silent --show-error --noproxy '*' --max-time 2 "$1"; }

# A node answers for queries once it has loaded its shards and its coordinator has connected. From then on, it stays
# ready while it takes more shards, as all nodes may do that at once.
[ -e "$run/served" ] || get "$node/bootstrapped" >/dev/null || exit 1

# A node with no available shard counts for no quorum, though it calls itself bootstrapped. Being unready, it uses up the
# disruption budget. The placement is read from etcd, whose outage must not unready every pod.
if get "$placement" >"$run/placement"; then
  grep -q "\"id\":\"$(cat "$data/holdfast-id")\"[^]]*\"AVAILABLE\"" "$run/placement" || exit 1
elif [ -e "$run/served" ]; then
  get "$node/health" >/dev/null || exit 1
else
  exit 1
fi

[ -e "$run/served" ] || { get "$query" >/dev/null && touch "$run/served"; }
