# passwords prints an ACL rule for each of the clients' passwords, as the function $1 writes it.
# It fails if there is no present one.
passwords() {
	for key in password previousPassword; do
		text=$(cat "$auth/$key" 2>/dev/null || :; echo .)
		text=${text%.}
		text=${text%"$nl"}
		if [ -n "$text" ]; then
			printf %s "$text" | "$1"
		elif [ $key = password ]; then
			return 1
		fi
	done
}
