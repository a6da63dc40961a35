# gradewell run examples/classifier/eval.yaml
# gradewell compare few-words more-words
# gradewell check more-words --gate 'classification.billing.recall>=80%' --gate 'latency.p95<=2'
data: tickets.csv
target:
  - {name: few-words, use: app.py:route_baseline}
  - {name: more-words, use: app.py:route}
evaluators:
  classification: {labels: [account, billing, shipping]}
