# Copy this to .github/workflows/gradewell.yml, and set EVAL and DATA.
name: gradewell
on: pull_request

permissions:
  contents: read

env:
  EVAL: eval.yaml
  DATA: questions.csv # the rows that EVAL reads; a folder must hold no code or prompts
  PYTHONDONTWRITEBYTECODE: "1" # two versions of the app run in one folder

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2 # HEAD is the pull request, merged into its base, which is HEAD^1
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"

      - name: Install
        run: python -m pip install -r requirements.txt # gradewell, and what your app needs

      - name: Score the base on the pull request's data
        run: |
          if [ -z "$(git ls-files -- "$EVAL" ":(exclude)$DATA")" ]; then
            echo "EVAL must be a committed file, and not within DATA, or nothing would be compared."
            exit 2
          fi
          in_base=$(git ls-tree HEAD^1 -- "$EVAL")
          if [ -z "$in_base" ]; then
            echo "The base has no $EVAL, so only the file's own gates apply." >> "$GITHUB_STEP_SUMMARY"
            exit 0
          fi
          if ! git diff --quiet HEAD^1 HEAD -- "$DATA"; then
            echo "This changes $DATA. Both versions were scored on the new data." >> "$GITHUB_STEP_SUMMARY"
          fi
          if ! git diff --quiet HEAD^1 HEAD -- "$EVAL"; then
            echo "This changes $EVAL. Check that it keeps its rows and gates." >> "$GITHUB_STEP_SUMMARY"
          fi
          git restore --source HEAD^1 --staged --worktree -- . ":(exclude)$DATA"
          # A base that fails its own gates exits with 1, and is still the baseline.
          gradewell run "$EVAL" --output "$RUNNER_TEMP/base.json" || [ $? = 1 ]
          if [ ! -f "$RUNNER_TEMP/base.json" ]; then
            echo "The base gave no single result: it crashed, or $EVAL has several targets."
            exit 2
          fi
          git reset --quiet --hard

      - name: Gate the pull request
        run: |
          against=()
          if [ -f "$RUNNER_TEMP/base.json" ]; then
            against=(--baseline "$RUNNER_TEMP/base.json" --gate no-regression)
          fi
          gradewell run "$EVAL" --name "pull request" "${against[@]}" --output "$RUNNER_TEMP/verdict.md"

      - name: Put the verdict in the summary
        if: ${{ !cancelled() }}
        run: |
          if ! cat "$RUNNER_TEMP/verdict.md" >> "$GITHUB_STEP_SUMMARY"; then
            echo "There is no verdict. The job's log says why." >> "$GITHUB_STEP_SUMMARY"
            exit 2
          fi
