import re
from pathlib import Path

import pytest

from fairpack.model.errors import InputError
from fairpack.sandbox import gpu_spec
from fairpack.sandbox.device_plugin import load_spec
from fairpack.sandbox.gpu_spec import GpuSpec


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    file = tmp_path / "gpus.yaml"
    file.write_bytes('# Zoë\r\nmodel: T4\r\ncards: "2"\r\nunhealthy: [1]\r\n'.encode(encoding))
    assert gpu_spec.load(file) == GpuSpec(model="T4", cards=2, unhealthy={1})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "model"),
        ("model: [T4", "line 1"),
        ("{model: T4, card: 2}", "card:"),
        ("{model: T4, cards: 0}", "cards:"),
        ("{model: T4, cards: yes}", "cards:"),
        ("{model: T4, cards: 100000000}", "cards:.*64"),
        ("{model: T4, cards: 2, cards: 4}", "cards: given twice"),
        ("{model: T5}", "model: use one of T4.*memory_mib"),
        ("{model: 'T/4', memory_mib: 100}", "model:"),
        ("{model: T4, cards: 2, unhealthy: [2]}", "unhealthy: .* 0 to 1"),
        ("{model: T4, stack: hami-mig}", "model: T4 has no MIG"),
        ("{model: T4, stack: alibaba}", "stack: alibaba has no device plugin"),
        ("{model: A30, stack: hami-mig, replicas: 2}", "replicas:"),
        ("{model: A30, stack: hami, mig: {instances: {1g.6gb: 1}}}", "mig: .*stack nvidia"),
        ("{model: A30, mig: {instances: {1g.5gb: 1}}}", "mig.instances: A30 has only 1g.6gb"),
        ("{model: A30, mig: {cards: 2, instances: {1g.6gb: 1}}}", "mig.cards:"),
        ("{model: A100-40GB, mig: {instances: {3g.20gb: 2, 1g.5gb: 1}}}", "do not fit"),
        (
            "{model: A30, cards: 2, mig: {strategy: single, cards: 1, instances: {1g.6gb: 4}}}",
            "single",
        ),
    ],
)
def test_a_bad_file_gives_one_line_with_its_name_the_key_and_the_cause(tmp_path, text, expected):
    file = tmp_path / "gpus.yaml"
    file.write_text(text)
    with pytest.raises(InputError, match=f"gpus.yaml: .*{expected}") as raised:
        load_spec(file)
    assert "\n" not in str(raised.value)


def test_a_layout_is_accepted_when_only_a_later_start_fits():
    # With the 3g at its first start, only three slots would be left for the four 1g.
    spec = GpuSpec(model="A100-40GB", mig={"instances": {"3g.20gb": 1, "1g.5gb": 4}})
    assert spec.cut_cards == 1


def test_the_manuals_examples_are_valid(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/demo.md").read_text()
    file, cards = tmp_path / "gpus.yaml", []
    for example in re.findall(r"(?s)```yaml(.*?)```", manual):
        file.write_text(example)
        cards.append(load_spec(file).cards)
    assert cards == [8, 2, 8, 4]
