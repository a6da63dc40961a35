# gradewell run examples/support_bot/eval.yaml
name: support-bot
data: questions.csv
target: app.py:ask
evaluators:
  f1_score: {}
  rouge: {}
  meteor: {}
  length: {use: checks.py:length}
