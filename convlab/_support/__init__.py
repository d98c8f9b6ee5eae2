"""Plumbing that knows nothing of convolutions: errors, validation, wording, files and limits."""
