"""The suite of pretrained models, with no pretrained model."""

import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import FIXTURES, ROOT

REVISION = "a" * 40
# The library's retries would take minutes, so the program shortens their waits.
PROGRAM = f"""
import time, types
import hub, huggingface_hub.file_download, huggingface_hub.utils._http
huggingface_hub.utils._http.time = types.SimpleNamespace(**vars(time) | {{"sleep": lambda _: None}})
huggingface_hub.file_download._ETAG_RETRY_TIMEOUT = 0.1
kind = types.SimpleNamespace(from_pretrained=lambda *args, **options: lambda x: x + 1)
main = hub.pretrained(kind, "org/MODEL", "{REVISION}")
"""


class StandInHub(BaseHTTPRequestHandler):
    """A model's name says how the hub treats requests for it."""

    def do_HEAD(self):
        model = self.path.split("/")[2]
        if model == "silent":
            self.rfile.read()  # until the client gives up
            return
        if model == "hangs_up":
            return
        if model.startswith("status_"):
            self.send_response(int(model.removeprefix("status_")))
        else:
            self.send_response(200)
        if model != "login_page":
            self.send_header("X-Repo-Commit", REVISION)
        self.send_header("ETag", '"0123"')
        self.send_header("Content-Length", "2")
        self.end_headers()

    def do_GET(self):
        if "/fails_to_download/" in self.path:
            self.send_error(503)
        else:
            self.do_HEAD()
            self.wfile.write(b"{}")

    def log_message(self, *args):
        pass


@pytest.fixture
def hub_address():
    with ThreadingHTTPServer(("127.0.0.1", 0), StandInHub) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def run_models(project, endpoint, *models):
    """Run a job for each model, and give the results by model."""
    case = {"frontend": "jax", "targets": ["xla-cpu"], "inputs": ["2xi32=1 2"]}
    project.suite(*(case | {"name": m, "source": PROGRAM.replace("MODEL", m)} for m in models))
    shutil.copy(ROOT / "models/hub.py", project.path / "suites")
    env = {"HF_ENDPOINT": endpoint, "HF_HOME": str(project.path / "hf"), "HF_HUB_OFFLINE": "0"}
    env |= {"HF_HUB_CACHE": str(project.path / "hf/hub"), "HF_HUB_ETAG_TIMEOUT": "2"}
    run = project.run("--no-cache", env=env | {"no_proxy": "127.0.0.1"})
    return run.code, {result["case"]: result for result in run.results.values()}


@pytest.mark.slow
def test_small_models_of_the_same_shapes_pass(project):
    shutil.copytree(ROOT / "models", project.path / "suites")
    shutil.copy(FIXTURES / "small_hub.py", project.path / "suites/hub.py")
    run = project.run("--target", "iree-cpu")
    assert [(r["status"], r["weak"]) for r in run.results.values()] == [("pass", [])] * 6, run.out


@pytest.mark.slow
def test_with_no_network_and_no_copy_they_are_skipped(project):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(project.path / "empty")}
    run = project.run(ROOT / "models", "-k", "minilm", env=offline)
    assert [result["status"] for result in run.results.values()] == ["skipped"] * 2
    assert "all-MiniLM-L6-v2 has no local copy" in run.out and run.code == 3


def test_a_hub_that_answers_badly_breaks_the_job(project, hub_address):
    refused = [f"status_{status}" for status in (401, 403, 404, 429, 500, 503)]
    refused += ["silent", "hangs_up", "login_page", "fails_to_download"]
    code, results = run_models(project, f"http://{hub_address}", "served", *refused)
    statuses = {model: result["status"] for model, result in results.items()}
    assert statuses == {"served": "pass"} | dict.fromkeys(refused, "broken")
    assert "429 Too Many Requests" in results["status_429"]["message"]
    assert "Timeout" in results["silent"]["message"]
    assert code == 3


def test_a_failed_tls_handshake_breaks_the_job(project, hub_address):
    _, results = run_models(project, f"https://{hub_address}", "served")
    assert results["served"]["status"] == "broken" and "SSL" in results["served"]["message"]


def test_with_no_connection_only_a_model_with_no_copy_is_skipped(project, hub_address):
    run_models(project, f"http://{hub_address}", "copied")
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        _, results = run_models(project, endpoint, "copied", "absent")
    assert (results["copied"]["status"], results["absent"]["status"]) == ("pass", "skipped")
