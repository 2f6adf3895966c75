"""What a test can ask of a broker and of a cluster."""

from collections.abc import Mapping
from typing import Any, TypedDict, TypeVar, cast
from urllib.parse import urlencode

from klamm._process import KlammError, Process

Settings = Mapping[str, str | int | float | bool]
"""By Kafka's names, such as `num.partitions`."""

_Self = TypeVar("_Self", bound="_Nodes")


class Step(TypedDict, total=False):
    """One event of a transaction. `docs/inspecting.md` lists the kinds, and more fields."""

    sequence: int
    time_ms: int
    kind: str
    label: str
    detail: str
    state: str | None
    error: str | None


def _flags(flag: str, settings: Settings | None) -> list[str]:
    def text(value: object) -> str:
        return str(value).lower() if isinstance(value, bool) else str(value)

    return [f"{flag}={key}={text(value)}" for key, value in (settings or {}).items()]


class _Nodes:
    def __init__(self, count: int, settings: Settings | None, topics: Mapping[str, int] | None) -> None:
        created = [f"--topic={name}:{partitions}" for name, partitions in (topics or {}).items()]
        self._arguments = [f"--nodes={count}", *_flags("--override", settings), *created]
        self._token = str((settings or {}).get("klamm.http.token", ""))
        self._started: Process | None = None

    @property
    def _process(self) -> Process:
        if not self._started:
            raise KlammError("it has not been started; use `with`, or call start()")
        return self._started

    def start(self: _Self) -> _Self:
        """Returns once it serves, on free ports and with no data. An earlier run is stopped."""
        self.stop()
        self._started = Process(self._arguments, self._token)
        return self

    def stop(self) -> None:
        """Ends it, and removes its data. The log can still be read."""
        if self._started:
            self._started.stop()

    def __enter__(self: _Self) -> _Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def bootstrap_servers(self) -> str:
        return self._process.bootstrap_servers

    @property
    def http_url(self) -> str:
        """Of the web page and the HTTP API."""
        return f"http://{self._process.http}"

    def log(self) -> str:
        """All that it has logged, which tells each step of each transaction."""
        return self._started.log() if self._started else ""

    def story(self, transactional_id: str) -> list[Step]:
        """What has happened to a transactional id, in order, also before a kill."""
        answer = self.request("GET", f"/api/transaction?{urlencode({'id': transactional_id})}")
        return cast(list[Step], answer["timeline"])

    def create_topic(self, name: str, partitions: int = 1, settings: Settings | None = None) -> None:
        self.command("topic", "create", f"--partitions={partitions}", *_flags("--config", settings), "--", name)

    def add_fault(self, point: str, action: str, **options: str | int) -> int:
        """As in `add_fault("after-marker", "pause", transactional_id="checkout")`. Returns the rule's id."""
        return int(self.request("POST", "/api/faults", {"point": point, "action": action, **options})["id"])

    def wait_for_fault(self, rule: int, times: int = 1, timeout: float = 30) -> None:
        """Returns once the rule has fired so often. The timeout is in seconds."""
        self.command("fault", "wait", str(rule), f"--times={times}", f"--timeout={round(timeout * 1000)}ms")

    def release_faults(self) -> None:
        """Lets what is paused go on, and keeps the rules."""
        self.request("POST", "/api/faults/release")

    def clear_faults(self) -> None:
        self.request("DELETE", "/api/faults")

    def request(self, method: str, path: str, body: object = None) -> Any:
        """Calls the HTTP API, and returns its JSON."""
        return self._process.request(method, path, body)

    def command(self, *arguments: str) -> str:
        """Runs the `klamm` command on it, as in `command("why", "orders")`, and returns what that prints."""
        return self._process.command(arguments)


class Broker(_Nodes):
    """One node. `topics` gives each topic's count of partitions."""

    def __init__(self, settings: Settings | None = None, *, topics: Mapping[str, int] | None = None) -> None:
        super().__init__(1, settings, topics)

    def kill(self) -> None:
        """As by SIGKILL."""
        self.command("node", "kill", "1")

    def restart(self) -> None:
        """Starts it on the same port and data, after a stop if it is up."""
        self.command("node", "restart", "1")


class Cluster(_Nodes):
    """Nodes with the ids 1, 2 and so on. A topic has three replicas."""

    def __init__(
        self, nodes: int = 3, settings: Settings | None = None, *, topics: Mapping[str, int] | None = None
    ) -> None:
        super().__init__(nodes, settings, topics)

    def kill(self, node: int) -> None:
        """As by SIGKILL."""
        self.command("node", "kill", str(node))

    def restart(self, node: int) -> None:
        """Starts it on the same port and data, after a stop if it is up."""
        self.command("node", "restart", str(node))

    def freeze(self, node: int) -> None:
        """As by SIGSTOP."""
        self.command("node", "freeze", str(node))

    def thaw(self, node: int) -> None:
        self.command("node", "thaw", str(node))

    def cut(self, *nodes: int) -> None:
        """Silences the link between two nodes, or all links of one."""
        self.command("link", "cut", *map(str, nodes))

    def delay(self, *nodes: int, ms: int) -> None:
        self.command("link", "delay", *map(str, nodes), f"{ms}ms")

    def heal(self, *nodes: int) -> None:
        """Ends those cuts and delays; with no node, all."""
        self.command("link", "heal", *map(str, nodes))
