"""What the sessions in noxfile.py are made of."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
