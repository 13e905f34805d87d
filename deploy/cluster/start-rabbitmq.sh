#!/bin/sh
# Starts a node with the passwords of WORKER_PASSWORD and PUBLISHER_PASSWORD, which stay out of every file but its own.
set -eu
umask 077
for password in "$WORKER_PASSWORD" "$PUBLISHER_PASSWORD"; do
    case "$password" in
        "" | *[!A-Za-z0-9_.-]*) echo "a password here may hold only letters, digits, and _ . -" >&2 && exit 1 ;;
    esac
done
awk '{ sub("WORKER_PASSWORD", ENVIRON["WORKER_PASSWORD"]); sub("PUBLISHER_PASSWORD", ENVIRON["PUBLISHER_PASSWORD"]) } 1' \
    "$(dirname "$0")/definitions.json" >"$DEFINITIONS"
rm -f "$HOME/.erlang.cookie"
printf %s "$ERLANG_COOKIE" >"$HOME/.erlang.cookie"
exec rabbitmq-server
