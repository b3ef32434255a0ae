"""Measure kurabe against its targets, beside other tools that do the same work."""

import argparse
import os
import platform
from importlib import import_module
from pathlib import Path

from kurabe.core.version import VERSION

# Those that load torch come last: a child's peak memory is never reported below its parent's.
NAMES = (
    *("startup", "latency", "scale", "overhead", "replay", "report", "metrics"),
    *("search", "examples", "judge", "batch"),
    *("local", "harness", "options", "verdict", "torch_engine"),
)


def count(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"{', '.join(NAMES)}; all by default")
    add("--data", type=Path, required=True, help="a folder with the data of docs/benchmarks.md")
    add("--repeats", type=count, default=3, help="of startup, latency and overhead (3)")
    add("--cases", type=count, help="instead of each benchmark's own number")
    add("--sizes", type=count, nargs="+", default=[100_000, 1_000_000], help="scale's cases")
    add(
        "--seeds", type=count, help="how many seeds: 30 for search, 20 for replay and 2 for verdict"
    )
    add("--only", nargs="+", metavar="NAME", help="some of search's worlds or examples' data sets")
    add("--threads", type=count, help="of the engine in examples, for a machine that is busy")
    add("--sample", type=count, help="how many calls of each arm to time through pipeline")
    add("--model", help="another Hugging Face model for those that run one")
    options = parser.parse_args()
    for name in options.names:
        if name not in NAMES:
            parser.error(f"there is no benchmark {name!r}; choose from {', '.join(NAMES)}")
    needs = {"replay": ("imdb", "gsm8k", "recorded"), "options": ("hotpotqa",), "metrics": ()}
    needs |= {"judge": ("scored",), "batch": (), "torch_engine": ()}
    needs |= {"search": (), "examples": ("product_reviews", "tweeteval_sentiment")}
    for folder in (each for name in options.names or NAMES for each in needs.get(name, ("imdb",))):
        if not (options.data / folder).is_dir():
            parser.error(f"{options.data} has no folder {folder}; see docs/benchmarks.md")
    options.data = options.data.resolve()
    return options


def main() -> None:
    options = read_options()
    print(f"kurabe {VERSION}, Python {platform.python_version()}, {os.cpu_count()} cores")
    for name in NAMES:
        if name in (options.names or NAMES):
            benchmark = import_module(f"benchmarks.{name}")
            summary = (benchmark.__doc__ or "").partition("\n")[0]
            print(f"\n{name}: {summary} (load {os.getloadavg()[0]:.1f})", flush=True)
            benchmark.run(options)


if __name__ == "__main__":
    main()
