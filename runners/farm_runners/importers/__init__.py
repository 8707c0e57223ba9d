"""Turn other projects' tests into cases. Each gives a list of cases, as suites spell them.

Files are written under `home`, the folder of the suites. A test that cannot be a case is given as
its `name` and the reason why it was `refused`.
"""
