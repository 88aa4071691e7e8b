import os
import subprocess
import threading

import pytest

from agentchorus import process
from agentchorus.errors import Interruption, Refusal
from agentchorus.workspace.checks import KEPT_OUTPUT_BYTES, run_check


def check(script, folder, **options):
    return run_check(script, str(folder), os.environ, **{"timeout": 60, **options})


@pytest.mark.parametrize("gate", ["false | tail", "true | false | cat", "(false | cat) && true", "x=$(false | cat)"])
def test_a_failure_anywhere_in_a_gates_pipeline_fails_it(tmp_path, gate):
    assert not check(gate, tmp_path, pipefail=True).passed


def test_a_proof_has_the_pipelines_of_plain_sh(tmp_path):
    assert check("false | cat", tmp_path).passed


def test_without_a_shell_that_has_pipefail_only_a_pipeline_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "capture", lambda command, **_: subprocess.CompletedProcess(command, 2, "", ""))
    assert check("false || true", tmp_path, pipefail=True).passed
    with pytest.raises(Refusal):
        check("false | cat", tmp_path, pipefail=True)


def test_the_end_of_both_streams_is_kept(tmp_path):
    run = check("seq 20000; echo why >&2; exit 3", tmp_path)
    assert (run.status, len(run.output)) == (3, KEPT_OUTPUT_BYTES)
    assert run.output.endswith("20000\nwhy\n")


def test_a_check_that_takes_too_long_fails(tmp_path):
    run = check("sleep 60", tmp_path, timeout=0.1)
    assert (run.passed, run.timed_out) == (False, True)


def test_a_stopped_check_has_no_result(tmp_path):
    stop = threading.Event()
    stop.set()
    with pytest.raises(Interruption):
        check("sleep 60", tmp_path, stop=stop)


@pytest.mark.parametrize(
    "gate",
    [
        "false && true; true",
        "false && true | cat\ntrue",
        "for x in 1; do false && true; done",
        "false && echo done ${HOME} $(pwd) 2>&1; true",
        "{ false && true; }; true",
        "if true; then false && true; else true; fi; true",
        "! true; true",
        "# It's built first.\nfalse && true\ntrue",
        "true && ! true\ntrue",
        "for x in 1 2; do ! test $x = 1; done",
    ],
)
def test_a_gate_that_would_forget_a_failure_is_refused(tmp_path, gate):
    with pytest.raises(Refusal, match="&&"):
        check(gate, tmp_path, pipefail=True)


@pytest.mark.parametrize(
    "gate",
    [
        "true; true &&\n true;\n",
        "if true && true; then true; fi; true",
        "true && { true; true; }",
        "false && true || true; true",
        "echo 'a && b; c'",
        "! false || exit 1; [ ! -e x ]; ! false",
        "if ! false; then true && true; fi",
        "check() { cd ${PWD} && true; }; check; true",
        "find $(pwd) ! -name x; true",
        "true && echo ' #'\n# The end.",
    ],
)
def test_other_gates_with_lists_run(tmp_path, gate):
    assert check(gate, tmp_path, pipefail=True).passed
