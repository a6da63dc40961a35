# gradewell run examples/extractor/eval.yaml
# gradewell compare first_amount labelled_total
data: invoices.jsonl
target:
  - {name: first_amount, use: app.py:first_amount}
  - {name: labelled_total, use: app.py:labelled_total}
evaluators:
  json_match: {}
  json_schema: {schema_file: invoice.schema.json}
