#!/usr/bin/env bash
# Installs each dependency at exactly its lower bound in pyproject.toml, and runs tests that between
# them use all of those. Arguments go to pytest, in place of that selection.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONDONTWRITEBYTECODE

.venv/bin/python - >"$scratch/lowest.txt" <<'PYTHON'
import sys
import tomllib

with open("pyproject.toml", "rb") as file:
    project = tomllib.load(file)["project"]
left_out = ("local", "ray", "test", "docs", "fitting", "lint")  # too large, or not for users
extras = [each for name, each in project["optional-dependencies"].items() if name not in left_out]
for requirement in sum(extras, project["dependencies"]):
    if ">=" not in requirement:
        sys.exit(f"{requirement} has no lower bound in pyproject.toml.")
    print(requirement.replace(">=", "=="))
PYTHON
tools='hypothesis|openai|openpyxl|playwright|pytest|pytest-rerunfailures|pytest-timeout|xlwt'
grep -E "^($tools)==" constraints.txt >>"$scratch/lowest.txt"

# uv does in seconds what takes pip a minute.
.venv/bin/python -m pip install --quiet --target "$scratch/uv" -c constraints.txt uv
.venv/bin/python -m venv --without-pip "$scratch/venv"
"$scratch/uv/bin/uv" pip install --quiet --python "$scratch/venv" \
    --requirement "$scratch/lowest.txt" httpx pandas --editable .
echo "The lowest versions were installed in $SECONDS s."

selection=(
    tests/cli/test_data_files.py::test_a_pattern_goes_by_name_and_a_list_in_its_order # pyarrow
    tests/cli/test_data_files.py::test_the_run_says_which_encoding_it_read # chardet
    tests/cli/test_run.py # typer, rich, aiohttp, pyyaml
    tests/data/test_read_workbooks.py # calamine, xlrd
    tests/evaluators/test_matches.py::test_a_pattern_that_runs_out_of_time_is_an_error # regex
    tests/graders/test_text_graders.py # rapidfuzz
    tests/models/test_prices.py::test_a_call_costs_what_the_library_says # genai-prices
    tests/models/test_vendors.py::test_a_refused_signature_is_not_called_a_missing_key # botocore
    tests/prompts/test_mustache.py # chevron
    tests/server/portal/test_sign_in.py::test_a_key_asks_for_a_sign_in_which_leads_back_to_the_page # the web stack, jinja2
    tests/server/test_evals.py::test_the_other_graders_read_a_csv_source # multipart, jsonschema
    tests/server/test_traces.py::test_every_encoding_gives_the_same_span # opentelemetry-proto
    tests/simulator/test_documents.py # pypdf, html-to-markdown
    tests/stats/test_paired.py # numpy, scipy
    tests/store/test_store.py::test_the_migrations_give_the_tables_that_a_new_store_gets # alembic, sqlalchemy, psycopg
)
[ $# != 0 ] || set -- "${selection[@]}" -k "not gigabytes"
"$scratch/venv/bin/pytest" -q -p no:cacheprovider "$@"
