"""Readers and writers of files and payloads."""
