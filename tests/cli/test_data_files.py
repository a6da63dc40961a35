"""Several files, bad rows, encodings and exports, as a run meets them."""

import gzip
import json
from pathlib import Path

import pandas as pd
import pytest

from gradewell import F1ScoreEvaluator, GradewellWarning, InputError, evaluate
from gradewell._data.dataset import load_dataset

F1 = {"f1": F1ScoreEvaluator()}


def row(number):
    return {"query": f"q{number}", "response": "yes", "ground_truth": "yes"}


def lines(*numbers):
    return "".join(json.dumps(row(number)) + "\n" for number in numbers)


def queries(result):
    return [each["inputs.query"] for each in result["rows"]]


@pytest.fixture
def logs():
    folder = Path("set [1]/logs")
    folder.mkdir(parents=True)
    (folder / "part-10.jsonl").write_text(lines(3))
    (folder / "part-2.jsonl.gz").write_bytes(gzip.compress(lines(1, 2).encode()))
    pd.DataFrame([row(4)]).to_parquet(folder / "part-11.parquet")
    return folder


def test_a_pattern_goes_by_name_and_a_list_in_its_order(logs):
    assert queries(evaluate(data="**/part-*", evaluators=F1)) == ["q1", "q2", "q3", "q4"]
    listed = [logs / "part-11.parquet", "*/logs/*.jsonl*", logs / "part-10.jsonl"]
    assert queries(evaluate(data=listed, evaluators=F1)) == ["q4", "q1", "q2", "q3"]


def test_several_files_on_the_command_line_and_in_a_definition(logs, gradewell):
    config = logs.parent / "eval.yaml"
    config.write_text("data: [logs/*.gz, logs/part-10.jsonl]\nevaluators: [f1_score]\n")
    for arguments in ([config], [logs / "part-2.jsonl.gz", "*/*/*.jsonl", "-e", "f1_score"]):
        assert gradewell("run", *arguments, "-o", "out.json").code == 0
        assert queries(json.loads(Path("out.json").read_text())) == ["q1", "q2", "q3"]
    refused = gradewell("run", config, "-o", logs / "part-10.jsonl")
    assert (refused.code, "is the data itself" in refused.err) == (2, True)


def test_a_fault_names_its_file_among_several(logs):
    (logs / "part-3.jsonl").write_text(lines(5) + "{oops")
    with pytest.raises(InputError, match=r"part-3\.jsonl, line 2: "):
        evaluate(data="**/part-*", evaluators=F1)
    with pytest.raises(InputError, match=r"No file matches \*\.csv"):
        evaluate(data="*.csv", evaluators=F1)


def test_a_definition_is_no_data():
    Path("eval.yaml").write_text("data: a.csv\nevaluators: [f1_score, rouge]\n")
    with pytest.raises(InputError, match=r"defines a run.*gradewell run eval\.yaml"):
        evaluate(data="eval.yaml", evaluators=F1)


@pytest.mark.filterwarnings("ignore::gradewell.GradewellWarning")
@pytest.mark.parametrize(
    ("content", "good", "bad"),
    [
        (b'{"a": "1"}\n{"a": "cut', "1", 1),
        ('{"a": "1", "b": "żółw"}\n{"a": "ż'.encode()[:-1], "1", 1),
        (b'{"a": \n{"a": "1"}\n[INFO] up\n  at x\nnull\n{"a": "2"}\n', "12", 4),
        (b'{\n  "a": oops,\n  "b": [\n    {"a": "9"}\n  ]\n}\n{\n  "a": "1"\n}\n', "1", 1),
        (b"a,b\n1,x\n2\n3,x,y\n4,x\n", "14", 2),
        (b'a,b\n1,"x" y\n2,x\n3,"x\n4,x\n', "2", 3),
        (b'\xef\xbb\xbf"a","b"\n"1","x"\n"2"\n"3","x', "1", 2),
    ],
)
def test_each_bad_row_is_counted(content, good, bad):
    Path("log").write_bytes(content)
    with load_dataset("log", skip_bad_rows=True) as dataset:
        assert ("".join(each["a"] for each in dataset.rows()), dataset.bad_rows) == (good, bad)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'[{"a": 1}, {"a": oops}, {"a": 3}]', "not valid JSON"),
        (gzip.compress(lines(1, 2).encode(), mtime=0)[:-9], "cut-off gzip"),
        (b'"a" x,b\n1,2\n3,4\n', "line 1: a quoted cell"),
        (b'{"a": oops}\n', "No row can be read"),
    ],
)
def test_damage_that_hides_rows_is_never_skipped(content, message):
    Path("log").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_dataset("log", skip_bad_rows=True)


@pytest.fixture
def cut_log():
    Path("log.jsonl").write_text(lines(*range(10))[:-20])
    return "log.jsonl"


def test_a_cut_off_log_is_refused_unless_bad_rows_are_skipped(cut_log, gradewell):
    refused = gradewell("run", cut_log, "-e", "f1_score")
    assert refused.code == 2
    assert "log.jsonl, line 10" in refused.err
    assert "--skip-bad-rows" in refused.err
    with pytest.warns(GradewellWarning) as caught:
        result = evaluate(data=cut_log, evaluators=F1, skip_bad_rows=True)
    assert str(caught[0].message).startswith("Skipped log.jsonl, line 10")
    assert (len(result["rows"]), result["run"]["spec"]["data"]["bad_rows"]) == (9, 1)


@pytest.mark.parametrize(
    ("gate", "code"),
    [("f1_score>=0.9", 0), ("f1_score>=0.91", 1), ("errors<=10%", 0), ("errors<=9%", 1)],
)
def test_a_skipped_row_counts_against_a_gate(cut_log, gradewell, gate, code):
    Path("eval.yaml").write_text(f"data: {cut_log}\nskip_bad_rows: true\nevaluators: [f1_score]\n")
    finished = gradewell("run", "eval.yaml", "--gate", gate)
    assert (finished.code, "1 bad row unscored" in finished.out) == (code, True)
    assert gradewell("run", "run:latest", "-e", "f1_score", "--gate", gate).code == code


@pytest.mark.parametrize(
    ("baseline", "said"), [(10, "lacks 1 of the baseline's"), (9, "1 new row could not be read")]
)
def test_a_skipped_row_fails_no_regression(cut_log, gradewell, baseline, said):
    evaluate(
        data=map(row, range(baseline)), evaluators={"f1_score": F1["f1"]}, output_path="b.json"
    )
    flags = ["--skip-bad-rows", "--baseline", "b.json", "--gate", "no-regression"]
    finished = gradewell("run", cut_log, "-e", "f1_score", *flags)
    assert (finished.code, said in " ".join(finished.out.split())) == (1, True)


def test_a_run_with_skipped_rows_resumes(cut_log, gradewell):
    flags = ["--skip-bad-rows", "--gate", "f1_score>=0.95"]
    assert gradewell("run", cut_log, "-e", "f1_score", *flags).code == 1
    assert gradewell("resume", "latest", "--retry-errors").code == 1


def test_the_run_says_which_encoding_it_read(gradewell):
    text = "Łódź leży w środkowej Polsce"
    Path("pl.csv").write_bytes(f"response;ground_truth\r\n{text};{text}\r\n".encode("cp1250"))
    finished = gradewell("run", "pl.csv", "-e", "f1_score", "-o", "out.json")
    assert "1 row of pl.csv (Windows-1250)" in finished.out
    assert json.loads(Path("out.json").read_text())["rows"][0]["inputs.response"] == text
    with pytest.warns(GradewellWarning, match="pl.csv is not UTF-8, and was read as Windows-1250"):
        evaluate(data="pl.csv", evaluators=F1)


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.json"])
def test_an_export_reads_back_unchanged(name):
    texts = ["-5 degrees", "'=1", "a\r\nb", "@you"]
    rows = [{"response": text, "ground_truth": "a"} for text in texts]
    evaluate(data=rows, evaluators=F1, output_path=name)
    with load_dataset(name) as dataset:
        assert [each["inputs.response"] for each in dataset.rows()] == texts


@pytest.mark.parametrize("options", [{}, {"limit": 3}, {"sample": 3, "repeats": 2}])
def test_to_pandas_has_the_index_of_the_data(options):
    frame = pd.DataFrame(map(row, range(6)), index=[50, 40, 30, 20, 10, 0])
    result = evaluate(data=frame, evaluators=F1, **options)
    table = result.to_pandas()
    assert list(frame.loc[table.index, "query"]) == list(table["inputs.query"]) == queries(result)
