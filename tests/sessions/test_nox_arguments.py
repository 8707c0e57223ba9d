"""What the sessions add to the farm's command line."""

import pytest
import typer
from stand_in_checkout import Checkout, farm_calls

from farm.cli import app
from harness import ROOT
from nox_support import arguments

ALSO = ["--also", "iree-cuda-sim", "--also", "xla-cuda-sim"]
SHIPPED = str(min((ROOT / "suites").rglob("*.yaml")).relative_to(ROOT))


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return Checkout(tmp_path_factory.mktemp("arguments"))


@pytest.mark.parametrize(
    ("line", "shipped"),
    [
        ("", True),
        ("suites", True),
        (f"{ROOT}/suites/../suites", True),
        (f"{SHIPPED} --id a::b@iree-cpu --seed 3", True),
        ("--out run --baseline proofs -k loop", True),
        ("--with iree-base-compiler==3.0.0", True),
        ("proofs", False),
        ("suites proofs/device_fault.yaml", False),
        ("suites/../proofs", False),
        ("--no-cache proofs", False),
        ("--seed=3 proofs", False),
        ("-j2 proofs", False),
        ("-- proofs", False),
        ("nightly.farm", False),
        ("suites/nightly.farm", False),
        ("--resume run", False),
        ("suites --resume=run", False),
    ],
)
@pytest.mark.quick
def test_which_commands_run_the_shipped_suites(line, shipped):
    assert arguments.run_shipped_suites(line.split(), ROOT) is shipped


@pytest.mark.parametrize("command", ["run", "pack"])
def test_every_option_without_a_value_is_known_as_a_switch(command):
    """The path after an unknown switch would be taken for its value."""
    options = typer.main.get_command(app).commands[command].params
    switches = {name for each in options if getattr(each, "is_flag", False) for name in each.opts}
    assert "--no-cache" in switches and "--seed" not in switches
    assert switches <= set(arguments.SWITCHES), "add it to SWITCHES in nox_support/arguments.py"


@pytest.mark.parametrize("session", ["local", "gate"])
def test_the_shipped_suites_get_the_software_device(checkout, session):
    (call,) = farm_calls(checkout.nox(session, "-k", "loop"))
    assert call["words"] == ["run", "--profile", session, *ALSO, "-k", "loop"]
    assert call["rerun"] == f"nox -s {session} --"


def test_from_another_folder_its_own_suites_come_first(checkout, tmp_path):
    assert farm_calls(checkout.nox("local", cwd=tmp_path))[0]["words"][3:] == ALSO
    (tmp_path / "suites").mkdir()
    assert farm_calls(checkout.nox("local", cwd=tmp_path))[0]["words"][3:] == []


def test_the_gpu_session_asks_for_a_real_card(checkout):
    assert [" ".join(call["words"]) for call in farm_calls(checkout.nox("gpu"))] == [
        "doctor",
        "run proofs/device_fault.yaml --target iree-cuda -j 1 --require cuda",
        "run --profile local --require cuda",
    ]


def test_the_kit_session_hands_its_arguments_to_the_builder(checkout, tmp_path):
    builder = checkout.path / "nox_support/kit/build.py"
    builder.write_text("import os, sys; print(os.getcwd(), *sys.argv[1:])")
    done = checkout.nox("kit", "--python", "3.12", cwd=tmp_path)
    assert done.out == f"{tmp_path} --python 3.12\n"
