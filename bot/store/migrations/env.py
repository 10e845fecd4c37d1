"""Alembic's entry point. `Database.migrate` gives it the connection."""

from alembic import context

from drperf.bot.store.schema import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True)
with context.begin_transaction():
    context.run_migrations()
