import json
import subprocess
import sys

SCRIPT = """
import logging, sys
from fairpack.web import logs
logs.configure(sys.argv[1], "warning")
logging.info("too quiet")
logging.warning('a "name"\\nERROR forged', extra={"pod": "team/p"})
try:
    1 / 0
except ZeroDivisionError:
    logging.exception("failed")
"""


def lines(log_format):
    command = [sys.executable, "-c", SCRIPT, log_format]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()


def test_json_keeps_each_record_on_one_line():
    warning, failure = map(json.loads, lines("json"))
    assert (warning["message"], warning["pod"]) == ('a "name"\nERROR forged', "team/p")
    assert (failure["level"], "ZeroDivisionError" in failure["exception"]) == ("error", True)


def test_text_shows_the_fields_and_cannot_be_made_to_start_a_line():
    assert lines("text")[0].endswith(r'WARNING a "name"\nERROR forged pod=team/p')


def test_a_warning_from_before_the_format_is_known_comes_in_that_format():
    steps = "logs.hold(); logging.warning('early'); logs.configure('json')"
    command = [sys.executable, "-c", f"import logging; from fairpack.web import logs; {steps}"]
    printed = subprocess.run(command, capture_output=True, check=True).stderr
    assert json.loads(printed)["message"] == "early"
