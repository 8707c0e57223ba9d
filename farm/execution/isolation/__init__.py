"""Processes that may die: the supervisor's side of farm_runners.process.template."""
