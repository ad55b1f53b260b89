"""Runs `fusedlab lab` on loopback, apart from the user's own Jupyter settings."""

import http.client
import secrets
import socket
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

OFFLINE = [
    "--LabApp.news_url=None",
    "--LabApp.extension_manager=readonly",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]


@dataclass
class Lab:
    port: int
    token: str

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/?token={self.token}"

    def is_listening(self):
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0

    def request(self, method, path):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, headers={"Authorization": f"token {self.token}"})
            response = connection.getresponse()
            assert response.status == 200, response.reason
            return response.read()


class InJupyterLab:
    """A learner at one notebook, in a browser. The server needs `--expose-app-in-browser`."""

    OPEN = "window.jupyterapp?.shell.currentWidget"

    def __init__(self, page, lab, name):
        self.page = page
        page.goto(lab.url.replace("/?", f"/lab/tree/{name}?"))
        is_ready = f"{self.OPEN}?.sessionContext?.kernelDisplayStatus === 'idle'"
        page.wait_for_function(f"name => {is_ready} && {self.OPEN}.context.path === name", arg=name)

    def run(self, text):
        """Runs the first cell that holds `text`."""
        self._go_to(text)
        self.page.evaluate("window.jupyterapp.commands.execute('notebook:run-cell')")

    def answer(self, name, source, verdict):
        from playwright.sync_api import expect

        self._go_to(f"%%cuda {name}\n")
        cell = self.page.locator(".jp-CodeCell.jp-mod-active")
        cell.locator(".cm-line").first.click()
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.insert_text(f"%%cuda {name}\n{source}")
        self.page.keyboard.press("Control+Enter")
        expect(cell.locator(".jp-OutputArea")).to_contain_text(verdict)

    def save(self):
        self.page.evaluate(f"{self.OPEN}.context.save()")

    def _go_to(self, text):
        self.page.evaluate(
            f"""async (text) => {{
                const notebook = {self.OPEN}.content;
                const holds = (cell) => cell.model.sharedModel.getSource().includes(text);
                notebook.activeCellIndex = notebook.widgets.findIndex(holds);
                await notebook.scrollToItem(notebook.activeCellIndex, "start");
            }}""",
            text,
        )


@contextmanager
def serving(command, home, environment):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        lab = Lab(probe.getsockname()[1], secrets.token_hex())
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = environment | {name: str(home / name) for name in folders} | {"JUPYTER_TOKEN": lab.token}
    options = ["--no-browser", "--ip=127.0.0.1", f"--port={lab.port}", "--ServerApp.port_retries=0", *OFFLINE]
    server = subprocess.Popen([*command, *options], cwd=home, env=environment, stdin=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + 600
        while not lab.is_listening():
            assert server.poll() is None and time.monotonic() < deadline, "JupyterLab did not start"
            time.sleep(0.2)
        yield lab
        # Asked to stop, as on Windows JupyterLab is a child that would outlive `fusedlab lab`.
        lab.request("POST", "/api/shutdown")
        with suppress(subprocess.TimeoutExpired):  # Jupyter's server now and then hangs once its kernels have stopped
            server.wait(30)
    finally:
        server.kill()
