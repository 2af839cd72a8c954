#!/usr/bin/env bash
# Runs a throw-away PostgreSQL and NATS server on loopback until it is interrupted. They have no passwords.
set -euo pipefail
postgres_port=${POSTGRES_PORT:-15432} nats_port=${NATS_PORT:-14222}

find_servers() {
  PATH=$PATH:/usr/sbin:$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
  command -v initdb >/dev/null && command -v nats-server >/dev/null
}
if ! find_servers; then
  command -v apt-get >/dev/null || { echo "Install PostgreSQL and nats-server, and put them on PATH." >&2; exit 1; }
  $([ "$(id -u)" = 0 ] || echo sudo) sh -c 'apt-get update -qq && apt-get install -y --no-install-recommends postgresql nats-server'
  find_servers
fi

data=$(mktemp -d) owner=()
if [ "$(id -u)" = 0 ]; then # PostgreSQL does not run as root.
  chown nobody "$data"
  owner=(runuser -u nobody --)
fi
cd "$data"
stop() {
  [ -z "${nats:-}" ] || kill "$nats" 2>/dev/null || true
  "${owner[@]}" pg_ctl -s -D "$data/db" -m fast stop 2>/dev/null || true
  rm -rf "$data"
}
trap stop EXIT
trap 'exit 0' INT TERM

"${owner[@]}" initdb -D "$data/db" -U fentaris -A trust -E UTF8 --no-locale --no-sync >/dev/null
"${owner[@]}" pg_ctl -s -w -D "$data/db" -l "$data/postgres.log" -o "-h 127.0.0.1 -p $postgres_port -k ''" start ||
  { cat "$data/postgres.log" >&2; exit 1; }
nats-server --addr 127.0.0.1 --port "$nats_port" &
nats=$!

cat <<END
In each of two other terminals, with a different N:

  export FENTARIS_DATABASE_URL='postgres://fentaris@127.0.0.1:$postgres_port/postgres?sslmode=disable'
  export FENTARIS_BROKER_URL=nats://127.0.0.1:$nats_port
  export FENTARIS_STATE_DIR=\$(mktemp -d)
  go run ./cmd/fentaris serve examples/quickstart --mode managed --listen 127.0.0.1:400N

END
wait "$nats"
