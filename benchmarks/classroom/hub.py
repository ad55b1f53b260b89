"""A real JupyterHub on loopback, configured by docs/teaching.md, and system accounts for its learners."""

import contextlib
import os
import re
import secrets
import socket
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

PAGE = Path(__file__).resolve().parents[2] / "docs" / "teaching.md"
PREFIX = "fusedlab-trial"  # the group's name, and the start of each account's


@dataclass(frozen=True)
class Account:
    name: str
    password: str
    home: Path


@dataclass(frozen=True)
class Hub:
    address: str
    certificate: Path


def documented_configuration() -> str:
    (configuration,) = re.findall(r"```python\n(# jupyterhub_config\.py\n.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    return str(configuration)


@contextlib.contextmanager
def accounts(count: int, homes: Path) -> Iterator[list[Account]]:
    """Removes what it made, and only that: it stops at a name that is already taken."""
    with contextlib.ExitStack() as undo:
        _run("groupadd", PREFIX)
        undo.callback(_run, "groupdel", PREFIX)
        names = [f"{PREFIX}-{number:02}" for number in range(count)]
        made = [Account(name, secrets.token_urlsafe(), homes / name) for name in names]
        for account in made:
            options = ["--create-home", "--key", "HOME_MODE=0700", "--groups", PREFIX, f"--home-dir={account.home}"]
            _run("useradd", *options, account.name)
            undo.callback(_remove, account)
            _run("chpasswd", given=f"{account.name}:{account.password}")
        yield made


@contextlib.contextmanager
def running(folder: Path, log: Path) -> Iterator[Hub]:
    """The page's configuration, with only its ports and its group changed."""
    folder.mkdir(mode=0o700)
    port, hub_port, proxy_port = _free_ports(3)
    changes = [
        f'c.JupyterHub.bind_url = "https://127.0.0.1:{port}"',
        f"c.JupyterHub.hub_port = {hub_port}",
        f'c.ConfigurableHTTPProxy.api_url = "http://127.0.0.1:{proxy_port}"',
        f'c.PAMAuthenticator.allowed_groups = {{"{PREFIX}"}}',
    ]
    (folder / "jupyterhub_config.py").write_text(documented_configuration() + "\n".join(changes), "utf-8")
    hub = Hub(f"127.0.0.1:{port}", folder / "certificate.pem")
    self_signed = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
    _run("openssl", *self_signed.split(), "-keyout", str(folder / "key.pem"), "-out", str(hub.certificate))

    activated = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "LANG": "C.UTF-8"}
    with log.open("wb") as output:
        process = subprocess.Popen(["jupyterhub"], cwd=folder, env=activated, stdout=output, stderr=output)
    try:
        while b"JupyterHub is now running" not in log.read_bytes():
            if process.poll() is not None:
                sys.exit(f"The hub did not start: see {log}")
            time.sleep(0.5)
        yield hub
    finally:
        process.terminate()  # it stops the learners' servers and the proxy
        process.wait()


def processes_by_owner() -> defaultdict[str, list[psutil.Process]]:
    owned = defaultdict(list)
    for process in psutil.process_iter(["username"]):
        owned[process.info["username"]].append(process)
    return owned


def _remove(account: Account) -> None:
    left = processes_by_owner()[account.name]
    for process in left:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(left, timeout=30)
    _run("userdel", "--force", account.name)


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def _run(*command: str, given: str = "") -> None:
    result = subprocess.run(command, input=given, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{' '.join(command)} failed: {result.stderr.strip()}")
