"""Helpers for the sessions in noxfile.py."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Its wheels for every Python say that they require 3.11, so pip must be told to ignore that.
ENZYME = "enzyme-ad>=0.0.16"
