# Starts the server, with the cluster's config and then what only this pod knows.
set -e

# The ACL file has no quoting, so it gets digests.
as_digest() {
	printf ' #%.64s' "$(sha256sum)"
}

fail() {
	echo "the $1 password is empty: set the key \"password\" of its Secret" >&2
	exit 1
}

[ -n "$operator_password" ] || fail "operator's"
operator=$(printf %s "$operator_password" | as_digest)
clients=' nopass'
[ -z "$auth" ] || clients=$(passwords as_digest) || fail "clients'"

# A member may be back with stale data or none, and the server can load its snapshot only as a primary.
# So it is parked: neither clients nor replicas can log in until the operator gives it a role.
lone=$(cat /etc/holdfast/lone) state=off
[ -z "$lone" ] || [ "$lone" != "$(cat /etc/holdfast/name)" ] || state=on

{
	echo "user $operator_user on$operator ~* &* +@all"
	echo "user $replica_user $state$operator ~* &* +@all"
	echo "user default $state$clients ~* &* +@all"
	[ -e /data/holdfast-led-to-the-end ] || echo "user $stepped_down_user off -@all"
} >/run/holdfast/users.acl
rm -f /data/holdfast-led-to-the-end /run/holdfast/taken

{
	sed 's/^/--/' /etc/holdfast/config
	echo --aclfile=/run/holdfast/users.acl
	echo "--replica_announce_ip=$HOLDFAST_POD_IP"
	case $HOLDFAST_POD_IP in *:*) printf '%s\n' --bind=:: --admin_bind=:: ;; esac
} >/run/holdfast/flags

# requirepass guards the admin port, and the client port too if the server cannot read its ACL file.
export DFLY_requirepass="$operator_password" DFLY_masterauth="$operator_password"

set -- dragonfly --flagfile=/run/holdfast/flags
if command -v entrypoint.sh >/dev/null; then
	exec entrypoint.sh "$@"
fi
exec "$@"
