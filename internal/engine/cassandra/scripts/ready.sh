# The clients' port opens once the member has its data and has heard from the ring, and closes when it drains or leaves.
[[ ! $tls || ! /etc/holdfast-tls/..data -nt $now/keystore ]] || write_keystore

: <"/dev/tcp/$HOLDFAST_POD_IP/9042" || exit

if [[ ! -e $now/serving ]]; then
	note "$kept/joined" yes
	rm -f "$kept/leaving"
	note "$now/serving" yes
fi
