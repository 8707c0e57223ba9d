"""Performs steps: isolated, limited, cached, and on leased devices. It knows no case."""
