"""Each gallery's templates and active model in memory, and the cache that keeps them up to date."""
