# Passes on any reply, be it an error such as LOADING.
ask PING
