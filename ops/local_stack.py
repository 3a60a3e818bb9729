"""docker-compose.yml without Docker or Grafana: its commands, settings, health checks and restarts, on loopback.

python -m ops.local_stack [--free-ports] [--without demo] [--folder .tools/stack]

Kafka and PostgreSQL take the file's settings, but for their addresses, and are started by local_kafka.py and
local_postgres.py. PostgreSQL starts empty each time, and the sink fills it.
"""

import argparse
import asyncio
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from ops.local_kafka import TOOLS, Broker, free_port, is_listening
from ops.local_postgres import INITDB, Postgres

ROOT = Path(__file__).resolve().parent.parent
COMPOSE = ROOT / "docker-compose.yml"

_LOOPBACK = "127.0.0.1"
_COPIED_INTO_IMAGE = {"/opt/factmill": str(ROOT / "ops")}
_KAFKA_ADDRESSES = re.compile("LISTENER|QUORUM|LOG_DIRS")
_VARIABLE = re.compile(r"\$\{(\w+)(?::([-?])([^}]*))?\}")
_HEALTHY_SECONDS = 180
_START_RETRIES = 2
_STOP_SECONDS = 30
_STOPS = (signal.SIGINT, signal.SIGTERM)


class CannotStart(Exception):
    pass


def read_services(variables: Mapping[str, str]) -> dict[str, Any]:
    """The Compose file's services, with `${NAME}`, `${NAME:-default}` and `${NAME:?complaint}` filled in."""

    def variable(found: re.Match[str]) -> str:
        name, mark, rest = found.groups()
        if mark == "?" and not variables.get(name):
            raise CannotStart(f"{name}: {rest}")
        return variables.get(name) or rest or ""

    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: filled(each) for key, each in value.items()}
        if isinstance(value, list):
            return [filled(each) for each in value]
        return _VARIABLE.sub(variable, value) if isinstance(value, str) else value

    return filled(yaml.safe_load(COMPOSE.read_text())["services"])


@dataclass
class Replica:
    """What would be one container."""

    name: str
    service: str
    ports: dict[int, int]
    """The local port for each of the container's."""
    log: Path
    process: subprocess.Popen[bytes] | None = None
    restarts: int = 0


class Stack:
    """Runs from `with` to its end, and keeps its data and logs in `folder`. `variables` are what Compose would read.

    The files that Compose mounts are taken from under `project`.
    """

    def __init__(
        self,
        folder: Path,
        variables: Mapping[str, str],
        without: Collection[str] = (),
        free_ports: bool = True,
        project: Path = ROOT,
    ) -> None:
        self.folder = folder
        self._project = project
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.token = variables.get("STACK_TOKEN") or _saved_token(folder / "token")
        self._variables = {name: value for name, value in variables.items() if f"${{{name}:" in COMPOSE.read_text()}
        services = read_services(self._variables | {"STACK_TOKEN": self.token})
        self._services = {name: each for name, each in services.items() if name not in {"grafana", *without}}
        self.replicas = [
            Replica(f"{name}-{n}", name, _local_ports(service, free_ports), folder / f"{name}-{n}.log")
            for name, service in self._services.items()
            for n in range(1, service.get("deploy", {}).get("replicas", 1) + 1)
        ]
        settings = {
            name.removeprefix("KAFKA_").lower().replace("_", "."): value
            for name, value in services["kafka"]["environment"].items()
            if not _KAFKA_ADDRESSES.search(name)
        }
        [kafka] = self.of("kafka")
        kafka.ports[29092] = kafka.ports[9092]
        self.broker = Broker(folder / "kafka", kafka.ports[9092], settings)
        self.postgres: Postgres | None = None
        self._scraped_ports: dict[str, int] = {}
        self._opened = ExitStack()
        self._stopping = threading.Event()
        self._changing = threading.Lock()
        self._supervisor = threading.Thread(target=self._restart_the_dead)

    def __enter__(self) -> Self:
        try:
            self._start_all()
        except BaseException:
            self.__exit__()
            raise
        self._supervisor.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        if self._supervisor.is_alive():
            self._supervisor.join()
        running = [replica.process for replica in reversed(self.replicas) if replica.process]
        for process in running:
            process.terminate()
        for process in running:
            try:
                process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        self.broker.kill()
        self._opened.close()

    def of(self, service: str) -> list[Replica]:
        return [replica for replica in self.replicas if replica.service == service]

    def url(self, service: str) -> str:
        """Of its first port."""
        return f"http://{_LOOPBACK}:{next(iter(self.of(service)[0].ports.values()))}"

    def remove(self, replica: Replica, stop: signal.Signals = signal.SIGKILL) -> None:
        """End a replica and leave it dead. Prometheus no longer finds it, as when a container leaves Docker's DNS."""
        with self._changing:
            assert replica.process
            replica.process.send_signal(stop)
            replica.process.wait()
            replica.process = None
        self._list_targets(replica.service)

    def put_back(self, replica: Replica) -> None:
        """Start a replica that was removed, and return without waiting for its health."""
        self._start(replica)
        self._list_targets(replica.service)

    def _start_all(self) -> None:
        self._copy_mounts()
        # Detached for a person, whose Ctrl-C would otherwise stop it before its clients.
        self.broker.start(detached=sys.stdin is not None and sys.stdin.isatty())
        asyncio.run(_await_broker(self.broker.address))
        healthy = {"kafka"}
        if "postgres" in self._services:
            self._start_postgres()
            healthy.add("postgres")
        waiting = [name for name in self._services if name not in healthy]
        while waiting:
            due = [name for name in waiting if healthy >= set(self._services[name].get("depends_on", ()))]
            if not due:
                raise CannotStart(f"{' and '.join(waiting)} cannot start without what was left out.")
            replicas = [replica for name in due for replica in self.of(name)]
            for replica in replicas:
                self._start(replica)
            for replica in replicas:
                self._await_health(replica)
                self._list_targets(replica.service)
            healthy, waiting = healthy | set(due), [name for name in waiting if name not in due]

    def _start_postgres(self) -> None:
        """Do what the image does at its first start."""
        if not INITDB:
            raise CannotStart("The stack needs PostgreSQL's initdb on the PATH, or --without postgres --without sink.")
        variables = self._services["postgres"]["environment"]
        user = variables["POSTGRES_USER"]
        [replica] = self.of("postgres")
        self.postgres = self._opened.enter_context(Postgres(user, variables["POSTGRES_PASSWORD"], replica.ports[5432]))
        self.postgres.psql("postgres", f"CREATE DATABASE {user}")
        for script in sorted((ROOT / "ops/postgres").glob("*.sql")):
            self.postgres.psql(user, script.read_text(), variables)

    def _start(self, replica: Replica) -> None:
        service = self._services[replica.service]
        command = self._local(replica, [*service.get("entrypoint", []), *service["command"]])
        settings = service.get("environment", {})
        local = dict(zip(settings, self._local(replica, settings.values()), strict=True))
        # What the user gave, such as the address of their LLM, is already of this machine.
        given = {name: value for name, value in settings.items() if value == self._variables.get(name)}
        environment = _environment() | local | given
        if not shutil.which(command[0], path=environment["PATH"]):
            raise CannotStart(f"The stack needs {command[0]} on the PATH.")
        with replica.log.open("ab") as log:
            # In a group of its own, so that Ctrl-C reaches only us, and we stop things in order.
            replica.process = subprocess.Popen(
                command,
                env=environment,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )

    def _await_health(self, replica: Replica) -> None:
        if not (check := self._services[replica.service].get("healthcheck")):
            return
        command, deadline = self._local(replica, check["test"][1:]), time.monotonic() + _HEALTHY_SECONDS
        retries = _START_RETRIES
        while not all(map(is_listening, replica.ports.values())) or not _succeeds(command):
            has_ended = not replica.process or replica.process.poll() is not None
            if (has_ended and not retries) or time.monotonic() > deadline:
                raise CannotStart(f"{replica.name} did not start. Its log ends:\n{replica.log.read_text()[-2000:]}")
            if has_ended:
                retries -= 1
                self._start(replica)
            time.sleep(0.5)

    def _restart_the_dead(self) -> None:
        while not self._stopping.wait(2):
            with self._changing:
                for replica in self.replicas:
                    self._restart_if_dead(replica)

    def _restart_if_dead(self, replica: Replica) -> None:
        status = replica.process.poll() if replica.process else None
        if status is not None and self._services[replica.service].get("restart", "no") != "no":
            print(f"{replica.name} ended with status {status}; starting it again.", file=sys.stderr)
            replica.restarts += 1
            self._start(replica)

    def _local(self, replica: Replica, words: Collection[str]) -> list[str]:
        """With this machine's addresses and folders in place of the container's."""
        swaps = {"0.0.0.0": _LOOPBACK, **{str(inner): str(local) for inner, local in replica.ports.items()}}
        for other in reversed(self.replicas):
            swaps |= {f"{other.service}:{inner}": f"{_LOOPBACK}:{local}" for inner, local in other.ports.items()}
        folders = _COPIED_INTO_IMAGE | self._volumes(replica)
        addresses = re.compile(rf"\b({'|'.join(map(re.escape, swaps))})\b")
        paths = re.compile(rf"(?<![^=])({'|'.join(folders)})\b")
        return [paths.sub(lambda at: folders[at[0]], addresses.sub(lambda at: swaps[at[0]], word)) for word in words]

    def _volumes(self, replica: Replica) -> dict[str, str]:
        """The local path for each that is mounted in the container."""
        mounts = [volume.split(":") for volume in self._services[replica.service].get("volumes", ())]
        return {target: str(self.folder / source) for source, target, *_ in mounts}

    def _copy_mounts(self) -> None:
        """Make a folder for each named volume, and a copy of each mounted file or folder."""
        volumes = [volume for service in self._services.values() for volume in service.get("volumes", ())]
        for source in {volume.partition(":")[0] for volume in volumes}:
            original = self._project / source
            local = self.folder / source
            local.parent.mkdir(parents=True, exist_ok=True)
            if not source.startswith("./"):
                local.mkdir(exist_ok=True)
            elif original.is_dir():
                shutil.copytree(original, local, dirs_exist_ok=True)
            else:
                shutil.copy(original, local)
        if "prometheus" in self._services:
            self._discover_by_file(self.folder / "ops/prometheus/prometheus.yml")

    def _discover_by_file(self, file: Path) -> None:
        """There is no DNS here to list a service's containers, so a file for each service does."""
        config = yaml.safe_load(file.read_text())
        for job in config["scrape_configs"]:
            [lookup] = job.pop("dns_sd_configs")
            [service] = lookup["names"]
            self._scraped_ports[service] = lookup["port"]
            self._list_targets(service)
            files = [str(self._targets_file(service))]
            job["file_sd_configs"] = [{"files": files, "refresh_interval": lookup["refresh_interval"]}]
        file.write_text(yaml.safe_dump(config))

    def _list_targets(self, service: str) -> None:
        if service not in self._scraped_ports:
            return
        ports = [replica.ports[self._scraped_ports[service]] for replica in self.of(service) if replica.process]
        # Prometheus must never read half a file.
        draft = self._targets_file(service).with_suffix(".new")
        draft.write_text(yaml.safe_dump([{"targets": [f"{_LOOPBACK}:{port}" for port in ports]}]))
        draft.replace(self._targets_file(service))

    def _targets_file(self, service: str) -> Path:
        return self.folder / f"ops/prometheus/{service}-targets.yml"


async def _await_broker(address: str) -> None:
    """It listens some time before it answers."""
    async with asyncio.timeout(_HEALTHY_SECONDS):
        while True:
            admin = AIOKafkaAdminClient(bootstrap_servers=address)
            with suppress(KafkaError, TimeoutError):
                try:
                    await admin.start()
                    if (await admin.describe_cluster())["brokers"]:
                        return
                finally:
                    await admin.close()
            await asyncio.sleep(0.5)


def _succeeds(command: list[str]) -> bool:
    return not subprocess.run(command, env=_environment(), capture_output=True, check=False, timeout=60).returncode


def _environment() -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("FACTMILL_")}
    return inherited | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}


def _local_ports(service: Mapping[str, Any], free_ports: bool) -> dict[int, int]:
    ports = {}
    for published in service.get("ports", ()):
        outer, inner = map(int, published.split(":")[1:])
        ports[inner] = free_port() if free_ports else _unused(outer)
    return ports | {int(inner): free_port() for inner in service.get("expose", ())}


def _unused(port: int) -> int:
    try:
        socket.create_server((_LOOPBACK, port)).close()
    except OSError:
        raise CannotStart(f"Port {port} is taken. `make stack OPTIONS=--free-ports` picks others.") from None
    return port


def _saved_token(file: Path) -> str:
    if not file.exists():
        file.touch(mode=0o600)
        file.write_text(secrets.token_hex(16))
    return file.read_text()


def _interrupt_once(*_: object) -> None:
    """A second signal, which `make` may pass on, would cut the stopping short and leave servers behind."""
    for stop in _STOPS:
        signal.signal(stop, lambda *_: None)
    raise KeyboardInterrupt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--free-ports", action="store_true", help="use any free ports, not the Compose file's")
    parser.add_argument("--without", action="append", default=[], metavar="SERVICE", help="leave a service out")
    parser.add_argument("--folder", type=Path, default=TOOLS / "stack", help="for the data and the logs")
    arguments = parser.parse_args()
    for stop in _STOPS:
        signal.signal(stop, _interrupt_once)
    print("Starting ...", file=sys.stderr)
    try:
        with Stack(arguments.folder.resolve(), os.environ, arguments.without, arguments.free_ports) as stack:
            shown = {"Console and API": "node", "Prometheus": "prometheus"}
            lines = {title: stack.url(service) for title, service in shown.items() if stack.of(service)}
            if stack.postgres:
                lines["PostgreSQL"] = stack.postgres.url(stack.postgres.user)
            lines |= {"Token": stack.token, "Kafka": stack.broker.address, "Data and logs": str(stack.folder)}
            print("".join(f"{title:<17}{value}\n" for title, value in lines.items()) + "Ctrl-C stops it.", flush=True)
            threading.Event().wait()
    except CannotStart as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
