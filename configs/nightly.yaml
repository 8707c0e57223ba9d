# The nightly: everything is compiled afresh and really executes on a GPU.
# `nox -s nightly` installs the newest releases for it, rather than the pinned ones.
require: cuda
cache: {enabled: false, audit: true}
devices: {fresh_workers: true}
history: {record: true, keep_failures_days: 30}
