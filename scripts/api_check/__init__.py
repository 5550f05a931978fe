"""The parts of scripts/check_api.py."""
