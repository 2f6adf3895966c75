"""The wheel is installed into a new virtual environment, outside the checkout and with no Rust on the path."""

import shutil
import sys
from pathlib import Path

import pytest

from harness import install
from harness.process import run, wait_for
from packages.building import PROGRAMS, VERSION, build, child_of, is_alive, without_rust

pytestmark = [pytest.mark.klamm_only, pytest.mark.xdist_group("packages")]


@pytest.fixture(scope="module")
def environment(tmp_path_factory, build_options):
    directory = tmp_path_factory.mktemp("wheel")
    wheel = build("wheel", directory, *build_options)
    assert wheel.name.startswith(f"klamm-{VERSION}-py3-none-")
    run([sys.executable, "-m", "venv", directory / "venv"])
    variables = without_rust(directory / "venv" / "bin")
    pins = ["--constraint", install.TESTS / "requirements.txt"]
    run(["pip", "install", "--quiet", wheel, "pytest", "confluent-kafka", *pins], cwd=directory, env=variables)
    return variables


def test_the_command_is_on_the_path_and_runs_an_experiment(environment, tmp_path):
    assert run(["klamm", "--version"], cwd=tmp_path, env=environment).split() == ["klamm", VERSION]
    assert "PASS" in run(["klamm", "experiment", "--nodes=3", "--transactions=5"], cwd=tmp_path, env=environment)


def test_a_users_tests_pass_and_leave_nothing_behind(environment, tmp_path):
    shutil.copy(PROGRAMS / "test_with_fixtures.py", tmp_path)
    (tmp_path / "tmp").mkdir()
    report = run(["pytest", "--strict-markers"], cwd=tmp_path, env=environment | {"TMPDIR": str(tmp_path / "tmp")})
    assert "5 passed" in report
    assert not list(tmp_path.glob("tmp/klamm*"))


def test_a_failure_is_reported_with_the_story(environment, tmp_path):
    failing = 'def test_it(klamm_broker):\n    klamm_broker.create_topic("orders")\n    assert False\n'
    (tmp_path / "test_failing.py").write_text(failing)
    with pytest.raises(RuntimeError, match=r"(?s)The story of klamm_broker.*created topic orders"):
        run(["pytest"], cwd=tmp_path, env=environment)


def test_the_module_is_typed_for_its_users(environment, tmp_path):
    (tmp_path / "user.py").write_text("import klamm\nwith klamm.Cluster() as it:\n    it.kill('one')\n")
    python = Path(environment["PATH"].split(":")[0], "python")
    with pytest.raises(RuntimeError, match=r'(?s)"kill" of "Cluster" has incompatible type.*Found 1 error'):
        run(["mypy", "--strict", "--python-executable", python, "user.py"], cwd=tmp_path)


def test_a_broker_does_not_outlive_a_test_that_is_killed(environment, tmp_path, processes):
    script = "import klamm; broker = klamm.Broker().start(); print('ready', flush=True); input()"
    test = processes.start("python", ["python", "-c", script], environment | {"TMPDIR": str(tmp_path)})
    wait_for("the broker", lambda: list(test.lines()), test)
    broker = child_of(test.pid)
    assert list(tmp_path.glob("klamm*"))
    test.kill()
    wait_for("the broker to end", lambda: not is_alive(broker))
    assert not list(tmp_path.glob("klamm*"))
