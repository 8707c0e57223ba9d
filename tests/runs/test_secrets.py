"""A secret is planted in each way that one can reach a run, and searched for in all it writes."""

import hashlib
import json
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from farm_runners.protocol import redaction
from harness import COPY, DOUBLE, wheel
from made_suites import adding, ending_after

WAYS = ("shell", "url", "query", "config", "case", "flag", "proxy", "compiler", "torch")
SECRETS = {way: f"made-up-{way}-7f3a9c1e5b" for way in WAYS}


def holding(folder, secrets):
    """The files that have a secret, or a plain digest of one, also within a zip."""
    spellings = [text.encode() for secret in secrets for text in (secret, json.dumps(secret))]
    spellings += [hashlib.sha256(text).hexdigest()[:16].encode() for text in spellings]

    def contents(path):
        yield path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                yield from map(archive.read, archive.namelist())

    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files
    return [path for path in files if any(s in c for c in contents(path) for s in spellings)]


@pytest.fixture
def served(project):
    """The address of a wheel on a loopback server."""
    path = wheel(project.path / "dist", "")
    handler = partial(SimpleHTTPRequestHandler, directory=path.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}/{path.name}"
        server.shutdown()


def test_no_secret_is_in_anything_that_is_written(project, served):
    project.tool("tells", 'env > told.txt; env; echo "error: $*"; exit 1')
    project.tool("embeds", f"printf '\\0%s' \"$SERVICE_TOKEN\" > module.bin; {COPY}")
    mine = {"targets": ["mine"], "env": {"DB_PASSWORD": SECRETS["case"]}}
    telling = {"tool": "tells", "args": [f"--api-key={SECRETS['flag']}"]}
    wrong = {"passes": [{"tool": "embeds"}], "reference": {"outputs": ["3xi32=0"]}}
    project.suite(
        DOUBLE | mine | {"name": "tells", "passes": [telling]},
        DOUBLE | mine | {"name": "wrong"} | wrong,
        adding("reads", "bool(os.environ['SERVICE_TOKEN'])", "import os"),
        adding("raises", "int(os.environ['SERVICE_TOKEN'])", "import os"),
    )
    variant = {"like": "iree-cpu", "env": {"NPU_LICENSE_KEY": SECRETS["config"]}}
    config = {"targets": {"mine": variant}, "cache": {"dir": "written/cache"}}
    project.write("farm.yaml", json.dumps(config | {"results": "written/results"}))
    env = {
        "SERVICE_TOKEN": SECRETS["shell"],
        "IREE_TOKEN": SECRETS["compiler"],
        "FTP_PROXY": f"http://me:{SECRETS['proxy']}@proxy.invalid",
        "NO_PROXY": "127.0.0.1",
        "UV_NO_CONFIG": "1",
        "UV_CACHE_DIR": str(project.path / "uv"),
        "GITHUB_ACTIONS": "true",
        "GITHUB_STEP_SUMMARY": str(project.path / "written/step.md"),
    }
    release = f"helper @ http://me:{SECRETS['url']}@{served}?token={SECRETS['query']}"
    settings = ("--config", "farm.yaml", "--with", release)

    run = project.farm("run", *settings, "--keep", "-s", env=env)
    assert "1 pass, 1 mismatch, 1 error, 1 broken" in run.out, run.text
    (folder,) = project.path.glob("written/results/2*")
    (failure,) = folder.glob("failures/s-tells-*")
    assert "SERVICE_TOKEN=__hidden_SERVICE_TOKEN__" in (failure / "told.txt").read_text()
    said = [
        run,
        project.farm("run", *settings, "-k", "reads", env=env),
        project.farm("pack", *settings, "-o", "written/s.farm", env=env),
        project.farm("accept", folder, "--into", "written/known.yaml", env=env),
    ]
    project.write("written/terminal.txt", "".join(done.text for done in said))
    assert (project.path / "written/s.farm").exists()
    assert holding(project.path / "written", SECRETS.values()) == []
    assert "give that setting again" in project.farm("run", "--resume", folder, env=env).err


def test_a_hidden_variable_is_taken_from_the_shell_or_asked_for_by_name(project):
    secret = {"NPU_TOKEN": SECRETS["case"]}
    project.tool("checks", '[ "${#NPU_TOKEN}" = 23 ] && echo "error: let in" && exit 1')
    project.suite(ending_after("checks", env=secret), DOUBLE | {"name": "d", "env": secret})
    run = project.run("-k", "passes")
    repro = run.folder / run.only["dir"] / "repro.sh"
    assert project.call("sh", repro, env=secret).code == 1
    unset = project.call("sh", repro)
    assert unset.code == 125 and "set NPU_TOKEN" in unset.out
    project.farm("pack", "-k", "iree", "-o", "s.farm")
    assert project.run("s.farm", env=secret).code == 0
    assert "set NPU_TOKEN" in project.run("s.farm").only["message"]


def test_what_cannot_be_hidden_is_refused(project):
    url = f"https://me:{SECRETS['url']}@example.invalid/weights"
    project.suite(DOUBLE | {"name": "c", "matrix": {"url": [url]}})
    refused = project.farm("check")
    assert "ids would show" in refused.err and SECRETS["url"] not in refused.err
    project.suite(DOUBLE | {"name": "c", "source": f"{DOUBLE['source']}// {url}"})
    assert "has a secret in it" in project.farm("pack", "-o", "s.farm").err
    assert not (project.path / "s.farm").exists()


@pytest.mark.slow
def test_inductors_cache_has_no_values_of_variables(project):
    case = {"name": "c", "frontend": "torch", "source": "def main(x): return x + 1"}
    case |= {"inputs": ["f32=1"], "reference": {"outputs": ["f32=1"]}, "targets": ["inductor-cpu"]}
    project.suite(case | {"timeout": 600})
    run = project.run(env={"TORCH_ANYTHING": SECRETS["torch"]})
    assert run.only["status"] == "mismatch" and holding(run.folder, [SECRETS["torch"]]) == []


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("https://me:pw@host/a@b", "https://__hidden__@host/a@b"),
        ("git+https://ghp_1@host/r.git@v1", "git+https://__hidden__@host/r.git@v1"),
        ("tls://me:p@ss@10.0.0.1:8786", "tls://__hidden__@10.0.0.1:8786"),
        ("git+ssh://git@host/r.git", None),
        ('["http://host:80","a@b"]', None),
        ("https://me:__hidden_GH_TOKEN__@host", None),
    ],
)
@pytest.mark.quick
def test_the_login_of_a_url_is_hidden(text, hidden):
    assert redaction.hide(text) == (hidden or text)


@pytest.mark.quick
def test_ordinary_settings_are_not_taken_for_secrets():
    settings = {"MAX_TOKENS": "1000000", "TOKENIZERS_PARALLELISM": "disabled", "A_TOKEN": "on"}
    settings |= {"SORT_KEY": "row_major", "TOKEN_FILE": __file__, "PASS": "canonicalize"}
    redaction.learn({"env": settings, "flags": ["--cache-key=row_major", "--token", "--verbose"]})
    text = " ".join([*settings.values(), "--verbose"])
    assert redaction.hide(text) == text
