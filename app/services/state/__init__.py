"""Reading and locking the rows that several features share: a gallery, a subject and a subject's templates."""
