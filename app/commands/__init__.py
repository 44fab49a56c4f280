"""The subcommands of `facegate`.

`serve` and `maintenance` work on this machine's data. `bulk_import`, `identify`, `train` and `status` are clients of a
running server, through `connection`. `evaluate` needs neither.
"""
