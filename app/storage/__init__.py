"""The database: tables, transactions, migrations, encryption at rest, backup, and removing traces of erased rows.

`opening.open_database` gives a database that is migrated and unlocked.
"""
