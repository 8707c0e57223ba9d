# At your desk: whatever this host can run, cached. These are the defaults.
cache: {enabled: true}
