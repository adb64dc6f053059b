"""Records, settings and the tables that every stage shares."""

from pcompanion.core.temporary_directory import ensure_temporary_directory

# Every entry point imports this package before it, or PyTorch, needs a temporary file.
ensure_temporary_directory()
