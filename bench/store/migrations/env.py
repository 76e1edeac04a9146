"""Run by Alembic, on the connection and in the transaction that bench.store.database hands it."""

from alembic import context

from bench.store.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE, render_as_batch=True)
context.run_migrations()
