"""The benchd service. Nothing here is public: programs use the `benchd` package or the REST API."""
