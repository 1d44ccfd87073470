"""The release number, which `setup.py` also reads."""

__version__ = "0.1.0"
