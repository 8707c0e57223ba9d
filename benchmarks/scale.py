"""Measures the smallest run, a very long one, and a very large output."""

from pathlib import Path

from benchmarks import meter
from benchmarks.meter import DOUBLE

_GIGABYTE = """func.func @main(%x: tensor<250000000xf32>) -> tensor<250000000xf32> {
  %y = stablehlo.add %x, %x : tensor<250000000xf32>
  return %y : tensor<250000000xf32>
}"""


def measure(folder: Path, workers: int) -> None:
    def farm(name: str, every: float = 1, **keys: object) -> meter.Reading:
        suite = meter.write_suite(folder / f"{name}.yaml", [DOUBLE | {"name": name} | keys])
        command = [meter.FARM, "run", str(suite), "-j", str(workers), "--cache-dir", "cache"]
        return meter.run(folder, command, every=every)

    farm("one")  # a warm-up, which fills the cache
    seconds = meter.median([farm("one") for _ in range(5)]).seconds
    print(f"one cached case: {seconds:.2f} s, the median of 5", flush=True)

    large = farm(
        "large",
        every=0.05,
        source=_GIGABYTE,
        inputs=["250000000xf32=random"],
        reference={"source": "def main(x): return x + x"},
    )
    print(
        f"a 1 GB output: {large.total_bytes / 1e9:.2f} GB at the peak, in all processes", flush=True
    )

    few, many = (farm(f"jobs{n}", matrix={"n": list(range(n))}) for n in (2_000, 20_000))
    print(
        f"2,000 jobs: {few.seconds:.1f} s; 20,000 jobs: {many.seconds:.1f} s,"
        f" {many.seconds / few.seconds:.1f}x; the supervisor's peak: {many.own_bytes / 1e6:.0f} MB"
    )
