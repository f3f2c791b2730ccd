"""The `benchd` command."""
