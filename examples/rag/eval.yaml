# gradewell run examples/rag/eval.yaml
# The flawed app fails its gates, and the report says why. The mended one passes.
data: questions.csv
target:
  - {name: flawed, use: app.py:ask_flawed}
  - {name: mended, use: app.py:ask}
evaluators:
  retrieval_match: {k: 2}
  number_match: {}
gates:
  - recall >= 0.9
  - number_match >= 0.9
