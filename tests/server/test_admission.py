"""A caller picks from what the operator offers, and nothing else."""

from pathlib import Path

import pytest

from gradewell import InputError
from gradewell._core.settings import load_settings
from gradewell._engine.definition import Definition
from gradewell._server.admission import ServerPolicy

ELSEWHERE = "http://127.0.0.1:9/v1"  # never called: each request is refused before that
PYTHON = {"type": "python", "source": "def grade(sample, item):\n    return 1.0"}
SCORED = {"type": "score_model", "input": [{"role": "user", "content": "{{item.a}}"}]}
PROMPT = "---\nversion: 1\n{}\n---\nRate in JSON: {{{{ a }}}} {}"
ALIASES = f"long: &long {'a' * 9999}\nmany: [{'*long, ' * 999}]"
COSINE = {"type": "text_similarity", "input": "a", "reference": "b", "evaluation_metric": "cosine"}


@pytest.fixture
def policy(offer_judge):
    Path("served_app.py").write_text("def ask(query):\n    return query\n")
    with Path("gradewell.toml").open("a") as settings:
        settings.write('[targets]\nsupport = "served_app.py:ask"\n')
    return ServerPolicy(load_settings(), "team")


@pytest.mark.parametrize(
    "fields",
    [
        {"judge": "gpt-unlisted"},
        {"judge": "ollama:any"},
        {"judge": {"model": "m", "base_url": ELSEWHERE}},
        {"judge_url": ELSEWHERE},
        {"baseline": "secret.json"},
        {"repeats": 10**9},
        {"evaluators": {"fluency": {"judge": {"model": "m", "base_url": ELSEWHERE}}}},
        {"evaluators": {"fluency": {"rubric": "gradewell.toml"}}},
        {"evaluators": ["served_app.py:ask"]},
        {"evaluators": ["os:getcwd"]},
        {"evaluators": ["some.prompty"]},
        {"evaluators": {"p": "SOME.PROMPTY"}},
        {"evaluators": {"f": {"flow": "."}}},
        {"evaluators": {"f": {"use": "bleu", "flow": "."}}},
        {"evaluators": {"f": {"use": "bleu", "library_version": "tone@2"}}},
        {"evaluators": {"g": PYTHON | {"prompty": PROMPT.format("", "")}}},
        {"evaluators": {"g": SCORED | {"model": {"model": "m", "api_key_env": "HOME"}}}},
        {"evaluators": {"g": COSINE | {"embedding_model": "local:/etc"}}},
        {"evaluators": {"g": PYTHON}},
        {"evaluators": {"g": {"type": "multi", "graders": {"a": PYTHON}, "calculate_output": "a"}}},
        {"evaluators": {"p": {"prompty": PROMPT.format("description: ${env:HOME}", "")}}},
        {"evaluators": {"p": {"prompty": PROMPT.format('name: "\\x24{env:HOME}"', "")}}},
        {"evaluators": {"p": {"prompty": PROMPT.format("sample: ${file:gradewell.toml}", "")}}},
        {"evaluators": {"p": {"prompty": PROMPT.format("model: {configuration: {a: b}}", "")}}},
        {"evaluators": {"p": {"prompty": PROMPT.format("", "{{ 9 ** 9 ** 9 }}")}}},
        {"evaluators": {"p": {"prompty": PROMPT.format("", "{% for c in a %}{% endfor %}")}}},
        {"evaluators": {"p": {"prompty": PROMPT.format("", "{{ a | center(999999999) }}")}}},
        {"evaluators": {"p": {"prompty": PROMPT.format("", "{{ a | tojson | tojson }}")}}},
        {"evaluators": {"p": {"prompty": PROMPT.format("", "{{ a | tojson(*a) }}")}}},
        {"evaluators": {"p": {"prompty": PROMPT.format("", "\nuser[a=b, {{ a }}]:\nHello.")}}},
        {"evaluators": {"p": {"prompty": PROMPT.format(ALIASES, "")}}},
        {"evaluators": {"p": {"prompty": PROMPT.format("", "{{ a.upper() }}")}}},
        {"evaluators": {"p": {"prompty": PROMPT.format("", "{{ a }}" * 101)}}},
        {"evaluators": {"copyright": {"use": "protected_material", "corpus": "."}}},
        {"target": "served_app.py:ask"},
        {"target": ELSEWHERE},
        {"target": {"url": ELSEWHERE}},
        {"target": {"use": "support", "query": "an option for the operator's code"}},
        {"target": {"model": "team", "base_url": ELSEWHERE}},
        {"target": {"model": "team", "system_file": "gradewell.toml"}},
        {"target": {"model": "team", "use": "served_app.py:ask"}},
        {"target": {"model": ["team"] * 9, "system": ["a"] * 9}},
        {"target": {"run": "latest"}},
    ],
)
def test_what_is_not_offered_is_refused(policy, fields):
    with pytest.raises(InputError):
        policy.jobs(Definition("", **{"evaluators": ["bleu"], **fields}), None)


def test_what_is_offered_is_built(policy, judge):
    evaluators = {"fluency": {"threshold": 4}, "g": SCORED | {"model": "scripted"}}
    evaluators["p"] = {"prompty": PROMPT.format("", "{% if a %}{{ a | fence }}{% endif %}")}
    jobs = policy.jobs(
        Definition("/etc/hostname", evaluators, ["support", {"model": "team"}]), None
    )
    assert [job.data for job in jobs] == [None, None]
    steps = [*jobs[1].evaluators.values(), jobs[1].target]
    assert {step.connections[0].url for step in steps} == {f"{judge.url}/chat/completions"}


def test_code_is_admitted_only_if_the_operator_says_so(policy):
    (job,) = ServerPolicy(policy.settings, allow_code=True).jobs(
        Definition("", {"g": PYTHON}), None
    )
    assert job.evaluators["g"](a=1)["score"] == 1


def test_an_unknown_model_is_told_how_to_get_its_name(policy):
    with pytest.raises(InputError, match=r'\[connections\."gpt-4\.1"\]'):
        policy.model_named("gpt-4.1")
