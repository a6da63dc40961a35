# gradewell run examples/agent/eval.yaml
# gradewell compare hasty careful
# With a judge, add: -e task_completion --criterion "The agent looks an order up before it cancels"
data: requests.jsonl
target:
  - {name: hasty, use: agent.py:hasty}
  - {name: careful, use: agent.py:careful}
evaluators:
  tool_call_match: {matching_mode: exact}
