# Begins the readiness probe. It hands a running server what has changed in its Secrets, and at rest starts no process.
# The server keeps what it had in place of anything that it refuses. Users named $user* are never touched.

# After this many probes, a replaced CA is no longer trusted, and what was refused is tried again.
patience=300

find_version() {
	version=v
	for dir in $auth $tls; do
		cd -P "$dir" 2>/dev/null && version=$version${PWD##*/}
	done
}

# refuse notes the first key that is at fault, and how.
refuse() {
	refused=${refused:-$1:$2}
}

take_passwords() {
	keep_passwords || {
		refuse password empty
		return
	}
	[ "$(printf 'ACL SETUSER default resetpass %s\n' "$rules" | ask)" = OK ]
}

# read_users sets $commands to two for each line of the ACL file: one echoes its number, and one sets its user.
read_users() {
	commands='' names=$nl number=0 blank=$(printf ' \t\r')
	while IFS=$blank read -r verb name rules || [ -n "$verb" ]; do
		number=$((number + 1))
		case $verb in '' | \#*) continue ;; esac
		quote "$name"
		fault=
		case $names in *"$nl$quoted$nl"*) fault=repeated ;; esac
		case $name in default | "$user"*) fault=reserved ;; esac
		[ "$verb" = user ] && [ -n "$name" ] || fault=malformed
		if [ -n "$fault" ]; then
			refuse users.acl "$fault:$number"
			whole=
			continue
		fi
		names=$names$quoted$nl command="ACL SETUSER $quoted reset"
		set -f
		IFS=$blank
		for rule in $rules; do
			quote "$rule"
			command="$command $quoted"
		done
		unset IFS
		set +f
		commands="${commands}ECHO $number$nl$command$nl"
	done <$auth/users.acl
}

take_users() {
	[ -n "$has_users" ] || {
		refuse users.acl absent
		return
	}
	whole=yes
	read_users
	printf %s "$names" >>/run/holdfast/users
	printf '%sECHO end\n' "$commands" | ask >/run/holdfast/replies
	while read -r reply; do
		case $reply in
		'' | OK) ;;
		end) break ;;
		[0-9]*) number=$reply ;;
		# The server's words may quote a password.
		ERR*) whole='' && refuse users.acl "invalid:$number" ;;
		*) break ;;
		esac
	done </run/holdfast/replies
	: >/run/holdfast/replies
	[ "$reply" = end ] || return
	# A user may only seem to be gone from a file with a mistake in it.
	[ -n "$whole" ] || return 0
	gone=
	while read -r name; do
		case $names in *"$nl$name$nl"*) ;; *) [ -z "$name" ] || gone="$gone $name" ;; esac
	done </run/holdfast/users
	[ -z "$gone" ] || case $(printf 'ACL DELUSER %s\n' "$gone" | ask) in [0-9]*) ;; *) return 1 ;; esac
	printf %s "$names" >/run/holdfast/users
}

load() {
	ask CONFIG SET tls-cert-file "$1.crt" tls-key-file "$1.key" tls-ca-cert-file "$1.ca"
}

# take_certificate fills the spare one of two sets of files. Members that have yet to change over stay trusted for a while.
take_certificate() {
	kept certificate
	old=$text new=/run/holdfast/a
	[ "$old" != $new ] || new=/run/holdfast/b
	text=
	[ "$taken" = "$version" ] || [ -z "$old" ] || slurp "$old.ca" "$max_pem"
	case $text in
	*"$ca"*) trusted=$text ;;
	*) trusted=$ca${text:+$nl$text} ;;
	esac
	printf %s "$crt" >$new.crt && printf %s "$key" >$new.key && printf %s "$trusted" >$new.ca || return
	case $(load $new) in
	OK) ;;
	ERR*) refuse tls.crt unusable && return ;;
	*) return 1 ;;
	esac
	# The server takes any certificate that fits its key. Its replicas would not.
	if ! reply=$("$cli" -h 127.0.0.1 -p "$port" --tls --cacert $tls/ca.crt PING 2>&1); then
		[ -z "$old" ] || load "$old" >/dev/null
		case $reply in *verify* | *Invalid\ CA*) refuse tls.crt unverified && return ;; esac
		return 1
	fi
	echo $new >/run/holdfast/certificate
	[ "$trusted" = "$ca" ] || again=$patience
}

take() {
	read_passwords
	has_users=
	slurp $auth/users.acl "$max_users" && has_users=yes
	users=$text
	slurp $tls/tls.crt "$max_pem"
	crt=$text
	slurp $tls/tls.key "$max_pem"
	key=$text
	slurp $tls/ca.crt "$max_pem"
	ca=$text
	seen=$version
	find_version
	[ "$seen" = "$version" ] || return

	refused='' again=
	! uses password || take_passwords || return
	! uses users.acl || take_users || return
	! uses tls.crt || take_certificate || return
	# The operator reads this from a user that is switched off. The server keeps only a digest of its password.
	[ "$(printf '>%s\n' "$password" "$previous" "$users" "$crt" "$key" "$ca" |
		ask -x ACL SETUSER "$user-secrets" reset "~${refused:-taken}")" = OK ] || return
	[ -z "$refused" ] || again=$patience
	echo "$version $again" >/run/holdfast/taken
	: >/run/holdfast/unproven
}

find_version
read -r taken again </run/holdfast/taken
if [ "$taken" != "$version" ] || [ "$again" = 0 ]; then
	take
elif [ -n "$again" ]; then
	echo "$taken $((again - 1))" >/run/holdfast/taken
fi
