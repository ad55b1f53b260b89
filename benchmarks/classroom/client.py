"""What a learner's browser does: signs in, starts the server, opens a lesson and runs cells."""

import json
import uuid
from dataclasses import dataclass
from typing import Any

import requests
import websocket

from benchmarks.classroom.hub import Account, Hub

PATIENCE = 1800  # seconds, for any one reply


@dataclass(frozen=True)
class Shown:
    text: str
    failed: bool  # it holds an exception, or a verdict that is no pass


class Client:
    def __init__(self, hub: Hub, account: Account) -> None:
        self._hub = hub
        self._account = account
        self._server = f"user/{account.name}/api"
        self._http = requests.Session()
        self._http.trust_env = False
        self._http.verify = str(hub.certificate)
        self._channels = websocket.WebSocket(sslopt={"ca_certs": str(hub.certificate)})
        self._session = uuid.uuid4().hex

    def sign_in(self) -> None:
        self._request("GET", "hub/login")
        form = {"username": self._account.name, "password": self._account.password}
        self._request("POST", "hub/login", data=form | {"_xsrf": self._http.cookies["_xsrf"]}, allow_redirects=False)
        self._http.cookies.clear()
        token = self._request("POST", f"hub/api/users/{self._account.name}/tokens", json={"auth": form}).json()["token"]
        self._http.headers["Authorization"] = f"token {token}"

    def start_server(self) -> None:
        user = f"hub/api/users/{self._account.name}"
        self._request("POST", f"{user}/server")
        events = self._request("GET", f"{user}/server/progress").text  # a stream, which ends as the start does
        last = json.loads(events.rpartition("data:")[2])
        if not last.get("ready"):
            raise RuntimeError(last["message"])

    def open(self, lesson: str) -> list[dict[str, Any]]:
        """Starts a kernel for the learner's own copy of a lesson, and returns its cells."""
        notebook = self._request("GET", f"{self._server}/contents/{lesson}").json()["content"]
        wanted = {"path": lesson, "type": "notebook", "kernel": {"name": notebook["metadata"]["kernelspec"]["name"]}}
        kernel = self._request("POST", f"{self._server}/sessions", json=wanted).json()["kernel"]["id"]
        self._channels.connect(
            f"wss://{self._hub.address}/{self._server}/kernels/{kernel}/channels?session_id={self._session}",
            header={"Authorization": self._http.headers["Authorization"]},
            http_no_proxy=["*"],
            timeout=PATIENCE,
        )
        return list(notebook["cells"])

    def run(self, cell: str) -> Shown:
        header = {"msg_id": uuid.uuid4().hex, "msg_type": "execute_request", "session": self._session, "version": "5.3"}
        request = {"header": header, "parent_header": {}, "metadata": {}, "content": {"code": cell, "silent": False}}
        self._channels.send(json.dumps(request | {"channel": "shell"}))
        texts: list[str] = []
        failed = False
        while True:
            message = json.loads(self._channels.recv())
            content = message["content"]
            if content.get("execution_state") in ("restarting", "dead"):
                raise RuntimeError("the kernel died")
            if message["parent_header"].get("msg_id") != header["msg_id"] or message["channel"] != "iopub":
                continue
            if content.get("execution_state") == "idle":
                return Shown("\n".join(texts), failed)
            if message["msg_type"] == "error":
                texts.append(f"{content['ename']}: {content['evalue']}")
                failed = True
            elif message["msg_type"] in ("display_data", "execute_result"):
                texts.append(content["data"]["text/plain"])
                failed |= content["metadata"].get("fusedlab", {}).get("failed", False)

    def _request(self, method: str, path: str, **options: Any) -> requests.Response:
        response = self._http.request(method, f"https://{self._hub.address}/{path}", timeout=PATIENCE, **options)
        response.raise_for_status()
        return response
