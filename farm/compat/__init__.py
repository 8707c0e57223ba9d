"""The first release's internal names, over today's parts. `farm.moved` leads old imports here."""
