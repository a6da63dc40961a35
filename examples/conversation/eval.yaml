# gradewell run examples/conversation/eval.yaml
# gradewell compare forgetful attentive
# With a judge, a model can play the guest: --simulate -e task_completion
data: bookings.jsonl
target:
  - {name: forgetful, use: app.py:forgetful}
  - {name: attentive, use: app.py:attentive}
evaluators:
  exact_match: {}
  tool_call_match: {matching_mode: exact}
