"""All SQL: `database` opens and migrates, `records` reads and writes, `schema` has the tables."""
