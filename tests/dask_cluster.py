"""A real Dask scheduler and real worker processes, all on loopback."""

import json
import subprocess
import sys

import pytest

from harness import wait_until

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


class Cluster:
    def __init__(self, project):
        self._project, self._processes = project, []
        file = project.path / "scheduler.json"
        self._start("scheduler", "--port", "0", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().strip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def _start(self, role, *args, env=None):
        log = self._project.path / f"{role}{len(self._processes)}.log"
        command = [sys.executable, "-m", "dask", role, *map(str, args), *LOOPBACK]
        with log.open("w") as output:
            env = self._project.env | (env or {})
            self._processes.append(
                subprocess.Popen(command, cwd="/", env=env, stdout=output, stderr=output)
            )
        return log

    def add_workers(self, *envs):
        own = ["--no-nanny", "--nthreads", "1", "--local-directory", self._project.path / "dask"]
        logs = [self._start("worker", self.address, *own, env=env) for env in envs]
        wait_until(lambda: all("Registered to" in log.read_text() for log in logs))
        return self._processes[-len(envs) :]

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()


@pytest.fixture
def cluster(project):
    cluster = Cluster(project)
    yield cluster
    cluster.close()
