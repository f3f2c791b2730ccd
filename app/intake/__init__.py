"""Validates uploads and jobs before they are stored or queued."""
