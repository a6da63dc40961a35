# gradewell run examples/support_bot/eval.yaml
# gradewell compare baseline bm25 --output report.html
data: questions.csv
target:
  - {name: baseline, use: app.py:ask_baseline}
  - {name: bm25, use: app.py:ask}
evaluators:
  f1_score: {}
  rouge: {}
  meteor: {}
  length: {use: checks.py:length}
