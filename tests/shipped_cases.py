"""Cases of the shipped suites, for tests that need a real fault."""

from ruamel.yaml import YAML

from harness import ROOT


def shipped(suite, name):
    cases = YAML(typ="safe").load(ROOT / f"suites/{suite}.yaml")["cases"]
    return next(case for case in cases if case["name"] == name)
