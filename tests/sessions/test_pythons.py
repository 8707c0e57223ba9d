"""The requirements on each supported Python, and the check that keeps them installable."""

import os
import shlex
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from stand_in_checkout import Checkout

from farm.targets.registry import how_to_install
from harness import ROOT
from nox_support import ENZYME

PYTHONS = ("3.11", "3.12", "3.13")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.quick
def test_the_extra_asks_for_enzyme_only_where_pip_accepts_a_release_that_works(python):
    assert f"Programming Language :: Python :: {python}" in PROJECT["classifiers"]
    asked = [
        f"{need.name}{need.specifier}"
        for need in map(Requirement, PROJECT["optional-dependencies"]["enzyme"])
        if not need.marker or need.marker.evaluate({"python_version": python})
    ]
    enzymes = [need for need in asked if need.startswith("enzyme-ad")]
    assert enzymes == {"3.11": [ENZYME]}.get(python, [])
    assert "absl-py>=2" in asked  # enzyme-ad needs it, and is installed without its dependencies


def test_the_advice_for_a_missing_enzyme_installs_a_release_that_works(checkout, tmp_path):
    checkout.publish("absl-py", "2.0")
    advice = how_to_install("enzyme-ad")
    assert "extra" not in advice  # which brings no Enzyme after Python 3.11
    words = shlex.split(advice.split("`")[1])
    command = [sys.executable, "-m", *words, "--target", tmp_path / "site"]
    subprocess.run(command, env=checkout.env, check=True)
    installed = {info.stem for info in (tmp_path / "site").glob("*.dist-info")}
    assert installed == {"enzyme_ad-0.0.16", "absl_py-2.0"}


def check_pins(checkout, requirement, pin):
    """Run the check on a project that has the requirement in a dependency group."""
    classifiers = [f"Programming Language :: Python :: {python}" for python in PYTHONS]
    (checkout.path / "pyproject.toml").write_text(
        f'[project]\nname = "p"\nversion = "1"\nclassifiers = {classifiers}\n'
        f'[dependency-groups]\ntest = ["{requirement}"]\n'
    )
    (checkout.path / "constraints.txt").write_text(pin)
    uv = {"UV_DEFAULT_INDEX": checkout.env["PIP_INDEX_URL"], "UV_NO_CONFIG": "1"}
    uv |= {"UV_CACHE_DIR": str(checkout.path / "uv"), "PATH": os.environ["PATH"]}
    done = subprocess.run(
        [sys.executable, "-m", "nox_support.pins"],
        cwd=checkout.path,
        env=checkout.env | uv,
        capture_output=True,
        text=True,
    )
    assert not done.stderr
    resolving = [python for python in PYTHONS if f"{python}: the pins resolve" in done.stdout]
    assert (done.returncode == 0) == (resolving == list(PYTHONS))
    return resolving


@pytest.mark.parametrize(
    ("release", "resolving"),
    [
        ({}, ["3.11", "3.12", "3.13"]),
        ({"python": ">=3.12"}, ["3.12", "3.13"]),
        ({"python": "<3.13"}, ["3.11", "3.12"]),
        ({"tag": "cp312-none-any"}, ["3.12"]),
    ],
    ids=["any Python", "a lower bound", "an upper bound, which uv ignores", "one wheel"],
)
def test_the_check_of_the_pins_names_each_python_that_cannot_have_them(
    checkout, release, resolving
):
    checkout.publish("picky", "1.0")
    checkout.publish("picky", "2.0", **release)
    assert check_pins(checkout, "picky", "picky==2.0") == resolving


def test_the_check_of_the_pins_reads_the_bound_of_an_installed_release(checkout):
    """The index here does not state the bound, so it can only come from the installed copy."""
    checkout.publish("picky", "2.0")
    info = checkout.path / "picky-2.0.dist-info"  # `python -m` puts this folder on the path
    info.mkdir()
    (info / "METADATA").write_text("Name: picky\nVersion: 2.0\nRequires-Python: ==3.11.*")
    assert check_pins(checkout, "picky", "picky==2.0") == ["3.11"]
    assert check_pins(checkout, "picky; python_version == '3.11'", "picky==2.0") == list(PYTHONS)


def test_the_check_of_the_pins_wants_a_wheel_of_enzyme_for_each_python(checkout):
    checkout.publish("enzyme-ad", "0.0.17", tag="cp311-none-any")
    assert check_pins(checkout, "jax", "enzyme-ad==0.0.17") == ["3.11"]
