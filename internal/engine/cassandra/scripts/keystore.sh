# Cassandra wants its key as PKCS#8, in one file with the chain. It looks at that file every ten minutes.

uint16() {
	printf '\\x%02x' $(($1 >> 8)) $(($1 & 255))
}

# cert-manager writes PKCS#1 unless told otherwise. PKCS#8 is that behind a header.
wrap_rsa() {
	local size
	size=$(sed /^-/d <<<"$1" | base64 -d | wc -c)
	echo -----BEGIN PRIVATE KEY-----
	{
		printf "\x30\x82$(uint16 $((size + 22)))\x02\x01\x00\x30\x0d\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01\x05\x00\x04\x82$(uint16 "$size")"
		sed /^-/d <<<"$1" | base64 -d
	} | base64
	echo -----END PRIVATE KEY-----
}

keystore() {
	local key
	key=$(tr -d '\r' <"$1/tls.key")
	case $key in
	*"BEGIN PRIVATE KEY"*) printf '%s\n' "$key" ;;
	*"BEGIN RSA PRIVATE KEY"*) wrap_rsa "$key" ;;
	*) fail "spec.tls: Cassandra needs tls.key as PKCS#8, or as an RSA key; with cert-manager, set privateKey.encoding to PKCS8" ;;
	esac
	cat "$1/tls.crt"
}

# Takes all files from one version of the Secret, which the kubelet may replace at any time.
write_keystore() {
	local version
	version=$(realpath /etc/holdfast-tls/..data)
	(keystore "$version") >/run/holdfast/keystore.pem~ && mv /run/holdfast/keystore.pem~ /run/holdfast/keystore.pem &&
		note "$now/keystore" "$(cat "$version"/{tls.crt,tls.key,ca.crt} | sha256sum | cut -c-64)"
}
