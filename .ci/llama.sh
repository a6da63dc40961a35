# shellcheck shell=bash
# Source this to start a real llama.cpp server with a tiny model and export
# GRADEWELL_TEST_JUDGE_URL. It sets the shell's EXIT trap, which stops the server.
# Whatever is installed or converted is kept for the next time.

llama_cache="${XDG_CACHE_HOME:-$HOME/.cache}/gradewell-ci"
llama_scripts="$(cd "$(dirname "${BASH_SOURCE[0]}")/../scripts" && pwd)"

llama_install() {
    "$llama_cache/llama/bin/llama-server" --version >/dev/null 2>&1 && return
    rm -rf "$llama_cache/llama" # what an interrupted install left
    micromamba create -q -y -p "$llama_cache/llama" -c conda-forge 'llama.cpp=*=cpu*'
}

llama_convert() {
    [ -f "$llama_cache/smol.gguf" ] && return
    python3 -m venv "$llama_cache/converter" &&
        "$llama_cache/converter/bin/pip" install -q gguf huggingface_hub &&
        "$llama_cache/converter/bin/python" "$llama_scripts/smol_gguf.py" "$llama_cache/smol.gguf"
}

llama_stop() {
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
    "$llama_cache/llama/bin/llama-server" --model "$llama_cache/smol.gguf" \
        --host 127.0.0.1 --port "$port" --threads 1 --ctx-size 4096 --parallel 1 \
        >"$llama_log" 2>&1 &
    llama_pid=$!
    trap llama_stop EXIT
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

if command -v micromamba >/dev/null; then
    mkdir -p "$llama_cache" && llama_install && llama_convert && llama_start
else
    echo "micromamba is not installed, so the tests against llama.cpp are skipped." >&2
fi
