"""Alembic's entry point. `app.store.schema` passes in a connection whose transaction is open."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
with context.begin_transaction():
    context.run_migrations()
