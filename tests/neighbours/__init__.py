"""Tests beside other Kedro plugins. `python dev.py neighbours` installs them."""
