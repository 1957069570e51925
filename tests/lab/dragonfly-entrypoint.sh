#!/bin/sh
# Stands in for the entrypoint of the stock Dragonfly image.
set -e

case $1 in -*) set -- dragonfly --logtostderr "$@" ;; esac

if [ "$1" = dragonfly ] && [ "$(id -u)" = 0 ]; then
  chown -R dfly .
  exec setpriv --reuid=dfly --regid=dfly --clear-groups "$0" "$@"
fi
umask 0077
exec "$@"
