# shellcheck shell=bash
# Sourced by .ci/run: a real llama.cpp server with a tiny model, whose URL llama_start exports as
# GRADEWELL_TEST_JUDGE_URL. Whatever is installed or converted is kept for the next time.

llama_install() {
    "$cache/llama/bin/llama-server" --version >/dev/null 2>&1 && return
    rm -rf "$cache/llama" # what an interrupted install left
    micromamba create -q -y -p "$cache/llama" -c conda-forge 'llama.cpp=*=cpu*'
}

llama_convert() {
    [ -f "$cache/smol.gguf" ] && return
    python3 -m venv "$cache/converter" &&
        "$cache/converter/bin/pip" install -q --no-compile gguf huggingface_hub &&
        "$cache/converter/bin/python" scripts/smol_gguf.py "$cache/smol.gguf"
}

llama_stop() {
    [ -n "${llama_pid:-}" ] || return 0
    kill "$llama_pid" 2>/dev/null || true
    wait "$llama_pid" 2>/dev/null || true
    rm -f "$llama_log"
}

llama_is_ready() {
    python3 - "$1" 2>/dev/null <<'PYTHON'
import http.client, sys
server = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]), timeout=5)
server.request("GET", "/health")
sys.exit(server.getresponse().status != 200)
PYTHON
}

llama_start() {
    local port
    port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    llama_log=$(mktemp)
    "$cache/llama/bin/llama-server" --model "$cache/smol.gguf" \
        --host 127.0.0.1 --port "$port" --threads 1 --ctx-size 4096 --parallel 1 \
        >"$llama_log" 2>&1 &
    llama_pid=$!
    for _ in $(seq 240); do
        if llama_is_ready "$port"; then
            export GRADEWELL_TEST_JUDGE_URL="http://127.0.0.1:$port/v1"
            return
        fi
        kill -0 "$llama_pid" 2>/dev/null || break
        sleep 0.5
    done
    echo "llama-server did not start:" >&2
    tail -n 30 "$llama_log" >&2
    return 1
}
