"""Programs that have no suite: `farm run FILE` and `farm init` write the case that runs one."""
