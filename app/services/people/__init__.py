"""People: their records and photos, enrolment and its checks, export, merging and erasure."""
