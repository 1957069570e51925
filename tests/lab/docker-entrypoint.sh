#!/bin/sh
# Stands in for the entrypoints of the stock Valkey and Redis images. SERVER names the program.
set -e

case $1 in -* | *.conf) set -- "$SERVER" "$@" ;; esac

if [ "$1" = "$SERVER" ] && [ "$(id -u)" = 0 ]; then
  chown -R 999 .
  exec setpriv --reuid=999 --regid=999 --clear-groups "$@"
fi
exec "$@"
