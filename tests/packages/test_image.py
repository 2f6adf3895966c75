"""With no container engine, the image is unpacked by umoci, and its root is run in namespaces as an engine would."""

import json
import os
import subprocess
import tarfile

import pytest
import yaml

from harness import install
from harness.process import Processes, run, wait_for
from nemesis.network import Network, obstacle
from packages.building import ROOT, VERSION, build

pytestmark = [pytest.mark.full, pytest.mark.klamm_only, pytest.mark.xdist_group("packages")]

# The binary finds itself through /proc.
ENTER = 'hostname "$1" && mount -t proc proc "$2/proc" && shift && exec unshare --root "$@"'


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    if reason := obstacle():
        pytest.skip(f"the image is not run, because {reason}")
    directory = tmp_path_factory.mktemp("image")
    archive = build("image", directory)
    with tarfile.open(archive) as opened:
        opened.extractall(directory / "layout", filter="data")
    return directory / "layout"


class Container:
    def __init__(self, layout, directory, name="klamm", variables=None):
        run([install.program("umoci"), "unpack", "--image", f"{layout}:klamm:{VERSION}", directory / name])
        self.name, self.root = name, directory / name / "rootfs"
        (self.root / "proc").mkdir()
        [listed] = json.loads((layout / "manifest.json").read_text())
        self.settings = json.loads((layout / listed["Config"]).read_text())["config"]
        self.variables = [*self.settings["Env"], *(f"{key}={value}" for key, value in (variables or {}).items())]

    def command(self, *words):
        user, group = self.settings["User"].split(":")
        inside = [self.root, "--wd", self.settings["WorkingDir"], "--setuid", user, "--setgid", group]
        # The image's PATH would hide the programs that lead into it, and its one program is named in full.
        variables = ["env", "-i", *self.variables, f"PATH={os.environ['PATH']}"]
        program = f"/usr/bin/{words[0]}"
        return [
            *variables,
            "unshare",
            "--mount",
            "--uts",
            "sh",
            "-c",
            ENTER,
            "sh",
            self.name,
            *inside,
            program,
            *words[1:],
        ]

    def start(self, processes):
        return processes.start(self.name, self.command(*self.settings["Entrypoint"], *self.settings["Cmd"]))

    def is_healthy(self):
        return (
            subprocess.run(self.command(*self.settings["Healthcheck"]["Test"][1:]), capture_output=True).returncode == 0
        )


def test_it_is_small_and_not_root_and_runs_an_experiment(layout, tmp_path):
    container = Container(layout, tmp_path)
    assert sum(it.stat().st_size for it in container.root.rglob("*")) < 30_000_000
    assert container.settings["User"].split(":")[0] not in ("", "0", "root")
    assert "PASS" in run(container.command("klamm", "experiment", "--transactions=20"))


def test_it_serves_with_no_variable_and_is_healthy_only_then(layout, tmp_path, processes):
    container = Container(layout, tmp_path)
    with Network(processes).hub.entered():
        assert not container.is_healthy()
        broker = container.start(processes)
        wait_for("health", container.is_healthy, broker)
        assert "PASS" in run(container.command("klamm", "experiment", "--bootstrap=10.0.0.1:9092", "--transactions=5"))
        broker.stop()
    assert (container.root / "var/lib/kafka/data/meta.properties").stat().st_uid == 1000


@pytest.mark.parametrize("file", ["compose.yaml", "compose.cluster.yaml"])
def test_it_starts_with_the_environments_of_a_compose_file(layout, tmp_path, file):
    services = yaml.safe_load((ROOT / "packaging" / "image" / file).read_text())["services"]
    with Processes(tmp_path) as processes:
        network = Network(processes)
        hosts = {name: network.add(name) for name in services}
        containers = {name: Container(layout, tmp_path, name, it["environment"]) for name, it in services.items()}
        brokers = {}
        for name, container in containers.items():
            (container.root / "etc" / "hosts").write_text("".join(f"{it.address} {it}\n" for it in hosts.values()))
            with hosts[name].entered():
                brokers[name] = container.start(processes)
            [(address, published, own)] = (it.split(":") for it in services[name]["ports"])
            rule = f"ip daddr {address} tcp dport {published} dnat to {hosts[name].address}:{own}"
            network.hub.nft(f"add rule ip forwards out {rule}")
        for name, container in containers.items():
            with hosts[name].entered():
                wait_for(f"the health of {name}", container.is_healthy, brokers[name])

        experiment = ["experiment", "--transactions=20"]
        with hosts[name].entered():
            assert "PASS" in run(container.command("klamm", *experiment, f"--bootstrap={name}:19092"))
        with network.hub.entered():
            assert "PASS" in run([os.environ["KLAMM_BIN"], *experiment, "--bootstrap=localhost:9092"])
            listed = run([os.environ["KLAMM_BIN"], "broker", "list"])
        assert listed.count("localhost:") == len(services)
        assert not [line for it in brokers.values() for line in it.lines() if "ERROR" in line or "ignor" in line]
