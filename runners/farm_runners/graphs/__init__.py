"""Takes programs apart for `farm locate`. Each language's module has the steps of `steps.Steps`."""
