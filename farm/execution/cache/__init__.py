"""The cache of what steps write. Only successes are kept, and any doubt is a miss.

An entry's key (`keys.py`) is a digest of all that the step declares. An import or a reference runs
the user's code, so its entry also lists the modules and variables that it was seen to use
(`dependencies.py`). `entries.py` is the folder of entries, and `store.py` puts these together.
"""
