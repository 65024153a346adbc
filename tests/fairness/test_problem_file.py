import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fairpack.cli import app
from fairpack.fairness.problem_file import MAX_FILE_BYTES, read_problem
from fairpack.model.errors import InputError

CASES = json.loads(Path(__file__).with_name("lp_cases.json").read_text())["cases"]


def problem_with(**tenant):
    return json.dumps({"capacity": {"gpu": 4}, "tenants": [{"name": "a", **tenant}]})


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_the_command_prints_each_known_answer(case, tmp_path):
    (file := tmp_path / "case.json").write_text(json.dumps(case), encoding="utf-8-sig")
    answer = json.loads(CliRunner().invoke(app, ["quotas", "solve", str(file), "--json"]).stdout)
    assert answer["throughput"] == pytest.approx(case["expected"]["throughput"], rel=1e-4)
    for name, expected in case["expected"]["allocation"].items():
        assert answer["allocation"][name] == pytest.approx(expected, abs=1e-4)


def test_names_stay_text_in_the_table(tmp_path):
    tenants = [{"name": "[bold]a", "classes": [{"demand": 3}]}]
    (file := tmp_path / "p.json").write_text(
        json.dumps({"capacity": {"[/x]": 4}, "tenants": tenants})
    )
    words = CliRunner().invoke(app, ["quotas", "solve", str(file)]).stdout.split()
    assert {"[/x]", "[bold]a", "3"} <= set(words)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not valid JSON"),
        ("[]", "expected one object"),
        ('{"tenants": []}', "capacity: Field required"),
        ('{"capacity": {"a": 1, "a": 2}, "tenants": []}', "the key 'a' appears 2 times"),
        ('{"capacity": {}, "tenants": [{"name": "a"}, {"name": "a"}]}', "tenant 'a' appears 2"),
        (problem_with(weight=-1), "tenants.0.weight: Input should be greater than or equal to 0"),
        (problem_with(weight=float("nan")), "tenants.0.weight: Input should be a finite number"),
        (problem_with(wieght=2), "tenants.0.wieght: unknown key"),
        (problem_with(cap={"GPU": 1}), "names 'GPU', which is not in"),
        (problem_with(classes=[{"demand": 1, "speed": {"x": 1}}]), "names 'x', which is not in"),
        pytest.param(" " * (MAX_FILE_BYTES + 1), "larger than 8 MiB", id="too large"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(text, cause, tmp_path):
    (file := tmp_path / "problem.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_problem(file)
