# shellcheck shell=bash
# Sourced by .ci/run: a real Ollama that serves llama.sh's tiny model with a context of 256 tokens.
# ollama_start exports its URL as GRADEWELL_TEST_OLLAMA_URL.

ollama_install() {
    "$cache/ollama/bin/ollama" --version >/dev/null 2>&1 && return
    rm -rf "$cache/ollama" # what an interrupted install left
    micromamba create -q -y -p "$cache/ollama" -c conda-forge 'ollama=*=cpu*'
}

ollama_stop() {
    [ -n "${ollama_pid:-}" ] || return 0
    kill "$ollama_pid" 2>/dev/null || true
    wait "$ollama_pid" 2>/dev/null || true
    rm -rf "$ollama_home"
}

ollama_start() {
    local port ollama
    port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    ollama_home=$(mktemp -d)
    ollama=(env HOME="$ollama_home" OLLAMA_MODELS="$ollama_home/models" OLLAMA_NO_CLOUD=1
        OLLAMA_HOST="127.0.0.1:$port" "$cache/ollama/bin/ollama")
    printf 'FROM %s\nPARAMETER num_ctx 256\nPARAMETER num_thread 1\n' "$cache/smol.gguf" \
        >"$ollama_home/Modelfile"
    "${ollama[@]}" serve >"$ollama_home/log" 2>&1 &
    ollama_pid=$!
    for _ in $(seq 120); do
        "${ollama[@]}" list >/dev/null 2>&1 && break
        sleep 0.5
    done
    if ! "${ollama[@]}" create smol -f "$ollama_home/Modelfile" >>"$ollama_home/log" 2>&1; then
        echo "Ollama did not start:" >&2
        tail -n 30 "$ollama_home/log" >&2
        return 1
    fi
    export GRADEWELL_TEST_OLLAMA_URL="http://127.0.0.1:$port"
}
