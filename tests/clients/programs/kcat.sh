#!/bin/sh
# kcat, under the contract in catalog.py. It cannot commit offsets in a transaction, so it has no copy.
set -eu

case $1 in
  produce) exec kcat -b "$2" -P -t "$3" -z "$4" -K ' ' -X enable.idempotence=true ;;
  consume)
    exec kcat -b "$2" -u -f '%p %o %k %s\n' -X auto.offset.reset=earliest -X auto.commit.interval.ms=100 \
      -X session.timeout.ms=6000 -X heartbeat.interval.ms=500 -G "$4" "$3"
    ;;
  *) echo "unknown command: $1" >&2 && exit 2 ;;
esac
