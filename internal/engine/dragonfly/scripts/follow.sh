# Begins the readiness probe. It hands a running server what has changed in its Secrets.
# The server keeps what it had in place of an empty password, or a certificate that it cannot load.

as_word() {
	printf ' ">%s"' "$(od -An -v -tx1 | tr -d '\n' | sed 's/ /\\x/g')"
}

take() {
	if [ -n "$auth" ] && rules=$(passwords as_word); then
		[ "$(printf 'ACL SETUSER default resetpass%s\n' "$rules" | ask)" = OK ] || return
	fi
	[ -n "$tls" ] || return 0
	case $(ask CONFIG SET tls true) in OK | ERR*) ;; *) return 1 ;; esac
}

# The kubelet writes each version of a volume into a folder with a new name, and then points ..data at that.
version=v taken=
for dir in $auth $tls; do
	cd -P "$dir/..data" && version=$version${PWD##*/}
done
[ ! -e /run/holdfast/taken ] || read -r taken </run/holdfast/taken
[ "$taken" = "$version" ] || { take && echo "$version" >/run/holdfast/taken; }
