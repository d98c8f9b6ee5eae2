"""Typical wrong answers: one file for each chapter, with a list of (number, answer, hint)."""
