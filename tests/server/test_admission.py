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
    ("fields", "message"),
    [
        ({"judge": "gpt-unlisted"}, "has no model"),
        ({"judge": "ollama:any"}, "has no model"),
        ({"judge": "served_app.py:ask"}, "has no model"),
        ({"evaluators": {"fluency": {"judge": "served_app.py:ask"}}}, "has no model"),
        ({"target": {"model": "served_app.py:ask"}}, "has no model"),
        ({"judge": {"model": "m", "base_url": ELSEWHERE}}, "chosen by name"),
        ({"judge_url": ELSEWHERE}, "cannot name an address"),
        ({"baseline": "secret.json"}, "cannot name an address"),
        ({"repeats": 10**9}, "at most 100"),
        (
            {"evaluators": {"fluency": {"judge": {"model": "m", "base_url": ELSEWHERE}}}},
            "chosen by name",
        ),
        ({"evaluators": {"fluency": {"rubric": "gradewell.toml"}}}, 'cannot set "rubric"'),
        ({"evaluators": ["served_app.py:ask"]}, "has no evaluator"),
        ({"evaluators": ["os:getcwd"]}, "has no evaluator"),
        ({"evaluators": ["some.prompty"]}, "has no evaluator"),
        ({"evaluators": {"p": "SOME.PROMPTY"}}, "has no evaluator"),
        ({"evaluators": {"f": {"flow": "."}}}, "has no evaluator"),
        ({"evaluators": {"f": {"use": "bleu", "flow": "."}}}, 'cannot set "flow"'),
        (
            {"evaluators": {"f": {"use": "bleu", "library_version": "tone@2"}}},
            'cannot set "library_version"',
        ),
        ({"evaluators": {"g": PYTHON | {"prompty": PROMPT.format("", "")}}}, 'cannot set "type"'),
        (
            {"evaluators": {"g": SCORED | {"model": {"model": "m", "api_key_env": "HOME"}}}},
            "chosen by name",
        ),
        ({"evaluators": {"g": COSINE | {"embedding_model": "local:/etc"}}}, "local embedding"),
        ({"evaluators": {"g": PYTHON}}, "allow-code"),
        (
            {
                "evaluators": {
                    "g": {"type": "multi", "graders": {"a": PYTHON}, "calculate_output": "a"}
                }
            },
            "allow-code",
        ),
        (
            {"evaluators": {"p": {"prompty": PROMPT.format("description: ${env:HOME}", "")}}},
            "Write the values in",
        ),
        (
            {"evaluators": {"p": {"prompty": PROMPT.format('name: "\\x24{env:HOME}"', "")}}},
            "Write the values in",
        ),
        (
            {"evaluators": {"p": {"prompty": PROMPT.format("sample: ${file:gradewell.toml}", "")}}},
            "Write the values in",
        ),
        (
            {"evaluators": {"p": {"prompty": PROMPT.format("model: {configuration: {a: b}}", "")}}},
            "names a connection",
        ),
        (
            {"evaluators": {"p": {"prompty": PROMPT.format("", "{{ 9 ** 9 ** 9 }}")}}},
            "can only print",
        ),
        (
            {"evaluators": {"p": {"prompty": PROMPT.format("", "{% for c in a %}{% endfor %}")}}},
            "can only print",
        ),
        (
            {"evaluators": {"p": {"prompty": PROMPT.format("", "{{ a | center(999999999) }}")}}},
            "can only print",
        ),
        (
            {"evaluators": {"p": {"prompty": PROMPT.format("", "{{ a | tojson | tojson }}")}}},
            "can only print",
        ),
        (
            {"evaluators": {"p": {"prompty": PROMPT.format("", "{{ a|words_not_in(a|fence) }}")}}},
            "can only print",
        ),
        (
            {"evaluators": {"p": {"prompty": PROMPT.format("", "{{ a | tojson(*a) }}")}}},
            "can only print",
        ),
        (
            {"evaluators": {"p": {"prompty": PROMPT.format("", "\nuser[a=b, {{ a }}]:\nHello.")}}},
            "role's attributes",
        ),
        ({"evaluators": {"p": {"prompty": PROMPT.format(ALIASES, "")}}}, "aliases"),
        (
            {"evaluators": {"p": {"prompty": PROMPT.format("", "{{ a.upper() }}")}}},
            "can only print",
        ),
        ({"evaluators": {"p": {"prompty": PROMPT.format("", "{{ a }}" * 101)}}}, "too large"),
        (
            {"evaluators": {"copyright": {"use": "protected_material", "corpus": "."}}},
            'cannot set "corpus"',
        ),
        ({"target": "served_app.py:ask"}, "no such target"),
        ({"target": ELSEWHERE}, "no such target"),
        ({"target": {"url": ELSEWHERE}}, "no such target"),
        (
            {"target": {"use": "support", "query": "an option for the operator's code"}},
            'cannot set "query"',
        ),
        ({"target": {"model": "team", "base_url": ELSEWHERE}}, 'cannot set "base_url"'),
        (
            {"target": {"model": "team", "system_file": "gradewell.toml"}},
            'cannot set "system_file"',
        ),
        ({"target": {"model": "team", "use": "served_app.py:ask"}}, 'cannot set "use"'),
        ({"target": {"model": ["team"] * 9, "system": ["a"] * 9}}, "32 targets"),
        ({"target": {"run": "latest"}}, "no such target"),
    ],
)
def test_what_is_not_offered_is_refused(policy, fields, message):
    with pytest.raises(InputError, match=message):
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
