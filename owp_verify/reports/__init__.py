"""Renderings of the one report. No rule lives here."""
