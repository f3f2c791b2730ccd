"""`benchd agent`: offers a machine to a pool. It knows no database, and opens no port."""
