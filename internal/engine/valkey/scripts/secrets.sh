# Reads the mounted Secrets, for start.sh and follow.sh. What was last found good is kept in /run/holdfast,
# which outlives a container.
#
# The kubelet writes each version of a volume into a folder with a new name, and then points ..data at that.
auth=/etc/holdfast-auth/..data tls=/etc/holdfast-tls/..data
# These limits are engine.MaxBytes. The shell is slow on long text, and a probe must not time out.
max_password=1024 max_users=65536 max_pem=262144

# uses reports whether the spec asks for a key, be that in its Secret or not.
uses() {
	case " $HOLDFAST_SECRET_KEYS " in *" $1 "*) return 0 ;; esac
	return 1
}

# slurp sets $text to the file $1. It fails, and leaves $text empty, if there is none or it is longer than $2.
slurp() {
	text=
	[ -f "$1" ] || return
	while IFS= read -r line && [ ${#text} -le "$2" ]; do
		text=$text$line$nl
	done <"$1"
	text=$text$line
	[ ${#text} -le "$2" ] && return
	text=
	return 1
}

# quote sets $quoted to $1 as one word of a config file or of the CLI's input.
quote() {
	# Valkey drops this byte unless it is escaped.
	: "${ff:=$(printf '\377')}"
	quoted='' rest=$1
	while :; do
		case $rest in
		*\\* | *\"* | *"$nl"* | *"$ff"*) ;;
		*) break ;;
		esac
		after=${rest#?}
		char=${rest%"$after"}
		case $char in
		\\ | \") char=\\$char ;;
		"$nl") char=\\n ;;
		"$ff") char=\\xff ;;
		esac
		quoted=$quoted$char rest=$after
	done
	quoted=\"$quoted$rest\"
}

# read_passwords sets $password and $previous to what their files hold.
read_passwords() {
	slurp $auth/password "$max_password" || :
	password=$text
	slurp $auth/previousPassword "$max_password" || :
	previous=$text
}

# keep_passwords keeps them as ACL rules, and fails if there is no password.
keep_passwords() {
	[ -n "${password%"$nl"}" ] || return
	rules=
	for text in "${password%"$nl"}" "${previous%"$nl"}"; do
		[ -n "$text" ] || continue
		quote ">$text"
		rules="$rules $quoted"
	done
	printf '%s\n' "$rules" >/run/holdfast/passwords
}

# kept sets $text to the line in a file of /run/holdfast, if any.
kept() {
	text=
	[ ! -s "/run/holdfast/$1" ] || read -r text <"/run/holdfast/$1"
}
