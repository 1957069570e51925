# Passes once the server has its data, and is a primary or is linked to one.
unready() {
	echo "$1"
	exit 1
}

info=$(ask INFO persistence replication) || unready 'the server does not answer'
has loading:1 && unready 'loading data'
has loading:0 || unready "$info"
[ -s /run/holdfast/taken ] || unready 'the server has yet to take its Secrets'
! uses password || [ -s /run/holdfast/passwords ] || unready "the clients' Secret has no password"
# A new pod is first probed just as the operator first sees it, and the next probe is a second away.
has role:master || await has master_link_status:up || unready 'not linked to a primary'
