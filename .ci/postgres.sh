# Sourced by .ci/run: starts a throwaway PostgreSQL server on loopback, and exports its URL as
# GRADEWELL_TEST_POSTGRES. Call stop_postgres when done.

postgres_bin() {
    find /usr/lib/postgresql/*/bin -name initdb -printf '%h\n' 2>/dev/null | sort -V | tail -n 1
}

as_postgres_owner() { # the server refuses to run as root
    if [ "$(id -u)" = 0 ]; then (cd / && runuser -u nobody -- "$@"); else "$@"; fi
}

start_postgres() {
    if [ -z "$(postgres_bin)" ]; then
        echo "PostgreSQL is not installed, so the store is tested on SQLite alone." >&2
        return
    fi
    postgres_folder=$(mktemp -d)
    [ "$(id -u)" != 0 ] || chown nobody "$postgres_folder"
    local port
    port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    as_postgres_owner "$(postgres_bin)/initdb" --pgdata "$postgres_folder/data" --no-sync \
        --username gradewell --auth trust --encoding UTF8 --locale C >/dev/null
    as_postgres_owner "$(postgres_bin)/pg_ctl" start --silent --pgdata "$postgres_folder/data" \
        --log "$postgres_folder/log" -o "-h 127.0.0.1 -p $port -k $postgres_folder -F -N 300"
    export GRADEWELL_TEST_POSTGRES=postgresql://gradewell@127.0.0.1:$port/postgres
}

stop_postgres() {
    [ -n "${postgres_folder:-}" ] || return 0
    as_postgres_owner "$(postgres_bin)/pg_ctl" stop --silent --mode immediate \
        --pgdata "$postgres_folder/data"
    rm -rf "$postgres_folder"
}
