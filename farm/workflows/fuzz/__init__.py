"""`farm fuzz`: generates programs, runs them, and keeps one shrunk case of each fault.

`command` sets up a `hunt`, which takes `programs` as `steering` admits them, has `investigation`
replay and shrink each failure, groups those into `faults`, and keeps them in the `found` suite.
"""
