"""A learner's first exercise, typed into JupyterLab in a real browser."""

import http.client
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import closing

import pytest

NOTEBOOK = "window.jupyterapp?.shell.currentWidget"


@pytest.fixture
def lab_url(tmp_path):
    """Runs `fusedlab lab` on loopback, apart from the user's own Jupyter settings."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    token = secrets.token_hex()
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | {name: str(tmp_path / name) for name in folders} | {"JUPYTER_TOKEN": token}
    command = [sys.executable, "-m", "fusedlab", "lab", "--folder", tmp_path / "work", "--no-browser"]
    command += ["--ip=127.0.0.1", f"--port={port}", "--ServerApp.port_retries=0", "--expose-app-in-browser"]
    command += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    server = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + 180
        while not is_listening(port):
            assert server.poll() is None and time.monotonic() < deadline, "JupyterLab did not start"
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/?token={token}"
        # Asked to stop, as on Windows JupyterLab is a child that would outlive `fusedlab lab`.
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("POST", "/api/shutdown", headers={"Authorization": f"token {token}"})
            server.wait(120)
    finally:
        server.kill()


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def go_to(page, text):
    """Scrolls to the code cell that holds `text` and returns it. JupyterLab draws only the cells in view."""
    page.evaluate(
        f"""async (text) => {{
            const notebook = {NOTEBOOK}.content;
            const holds = (cell) => cell.model.type === "code" && cell.model.sharedModel.getSource().includes(text);
            notebook.activeCellIndex = notebook.widgets.findIndex(holds);
            await notebook.scrollToItem(notebook.activeCellIndex, "start");
        }}""",
        text,
    )
    return page.locator(".jp-CodeCell").filter(has=page.locator(".cm-content", has_text=text))


def colour(token):
    return token.evaluate("token => getComputedStyle(token).color")


def test_a_wrong_kernel_is_diagnosed_and_then_passes(page, lab_url, tmp_path):
    from playwright.sync_api import expect

    page.goto(lab_url)
    page.wait_for_function(f"{NOTEBOOK}?.sessionContext?.kernelDisplayStatus === 'idle'")
    assert page.evaluate(f"{NOTEBOOK}.context.path").startswith("00_")
    go_to(page, "%load_ext fusedlab.workbook").locator(".cm-content").click()
    page.keyboard.press("Control+Enter")

    cell = go_to(page, "%%cuda relu")
    verdict = cell.locator(".jp-OutputArea")
    cell.locator(".cm-line", has_text="YOUR CODE STARTS HERE").click()
    page.keyboard.press("Control+Enter")
    expect(verdict).to_contain_text("relu: not done yet")

    cell.locator(".cm-line", has_text="YOUR CODE STARTS HERE").click()
    page.keyboard.press("End")
    page.keyboard.type("\nint i = blockIdx.x * blockDim.x + threadIdx.x;\ny[i] = fmaxf(x[i], 0.0f);")
    page.keyboard.press("Control+Enter")
    expect(verdict).to_contain_text("out-of-bounds")
    expect(verdict).to_contain_text("y[i] = fmaxf(x[i], 0.0f);")
    page.screenshot(path=tmp_path / "diagnosis.png")

    cell.locator(".cm-line", has_text="fmaxf").click()
    page.keyboard.press("Home")
    page.keyboard.type("if (i < n) ")
    page.keyboard.press("Control+Enter")
    expect(verdict).to_contain_text("relu: passed")

    # Python has no keyword `const`, and would take a comment's slashes for a division.
    editor = cell.locator(".cm-content")
    assert colour(editor.get_by_text("const", exact=True)) == colour(editor.get_by_text("if", exact=True))
    expect(editor.get_by_text("// YOUR CODE STARTS HERE", exact=True)).to_have_css("font-style", "italic")
    expect(cell.locator(".cm-lineNumbers")).to_be_visible()
