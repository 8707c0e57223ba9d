"""Devices other than the CPU: finding, leasing, watching and using them."""
