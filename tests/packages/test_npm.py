"""The npm package is installed into a new project, outside the checkout and with no Rust on the path."""

import json
import shutil

import pytest

from clients import catalog
from harness import install
from harness.process import run, wait_for
from packages.building import PROGRAMS, VERSION, build, child_of, is_alive, without_rust

pytestmark = [pytest.mark.klamm_only, pytest.mark.xdist_group("packages")]


@pytest.fixture(scope="module")
def project(tmp_path_factory, build_options):
    directory = tmp_path_factory.mktemp("npm")
    (directory / "package.json").write_text("{}")
    package = build("npm", directory, *build_options)
    run([install.program("npm"), "install", "--offline", "--no-audit", package], cwd=directory, env=without_rust())
    (directory / "node_modules" / "kafkajs").symlink_to(install.node_modules(catalog.PROGRAMS / "node") / "kafkajs")
    return directory


def test_it_has_the_version_of_the_crate_and_nothing_to_download_or_compile(project):
    manifest = json.loads((project / "node_modules" / "klamm" / "package.json").read_text())
    assert manifest["version"] == VERSION
    assert not {"scripts", "dependencies", "optionalDependencies"} & set(manifest)


def test_the_command_runs_an_experiment_and_passes_on_its_status(project):
    klamm = project / "node_modules" / ".bin" / "klamm"
    assert "PASS" in run([klamm, "experiment", "--nodes=3", "--transactions=5"], cwd=project, env=without_rust())
    with pytest.raises(RuntimeError, match="ended with status 2"):
        run([klamm, "--no-such-flag"])


def test_the_command_stops_cleanly_on_a_signal(project, processes):
    broker = processes.start("klamm", [project / "node_modules" / ".bin" / "klamm", "--ephemeral", "--port=0"])
    wait_for("the broker", lambda: any("is ready" in it for it in broker.lines()), broker)
    broker.stop()
    assert list(broker.lines())[-1].endswith("stopped")


def test_a_users_tests_pass_and_leave_nothing_behind(project, tmp_path):
    test = shutil.copy(PROGRAMS / "with-kafkajs.test.mjs", project)
    command = ["node", "--test", "--test-timeout=180000", "--test-reporter=tap", test]
    assert "# pass 4" in run(command, cwd=project, env=without_rust() | {"TMPDIR": str(tmp_path)})
    assert not list(tmp_path.glob("klamm*"))


def test_an_unsupported_platform_is_named(project):
    script = 'Object.defineProperty(process, "platform", { value: "win32" }); require("klamm").start()'
    with pytest.raises(RuntimeError, match=r"KlammError: this package has Klamm for linux-\w+, and not for win32-"):
        run(["node", "-e", script], cwd=project)


def test_a_broker_does_not_outlive_a_test_that_is_killed(project, tmp_path, processes):
    script = 'require("klamm").start().then(() => { console.log("ready"); process.stdin.resume(); })'
    variables = {"NODE_PATH": str(project / "node_modules"), "TMPDIR": str(tmp_path)}
    test = processes.start("node", ["node", "-e", script], variables)
    wait_for("the broker", lambda: list(test.lines()), test)
    broker = child_of(test.pid)
    test.kill()
    wait_for("the broker to end", lambda: not is_alive(broker))
    assert not list(tmp_path.glob("klamm*"))


def test_a_script_that_forgets_to_stop_its_broker_still_ends(project, processes):
    variables = {"NODE_PATH": str(project / "node_modules")}
    processes.start("node", ["node", "-e", 'require("klamm").start()'], variables).finish()
