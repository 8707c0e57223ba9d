"""The parts of report.html: the jobs as data, a script that shows a page of them, and plots."""
