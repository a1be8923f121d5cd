"""Helpers that do not depend on a launcher."""
