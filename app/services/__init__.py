"""The use cases, a folder for each feature. They know nothing of HTTP, but their records are the API's schemas.

At the top level are the entry points, which may use any feature: `container` for a server, `job_process` for a job,
`maintenance` for the command line and `housekeeping` for the periodic clean-up.
"""
