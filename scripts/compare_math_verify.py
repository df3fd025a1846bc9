"""Grade files of {gold, answer, equal} with uopsd and with math-verify, and compare verdicts and time.

    pip install math-verify==0.9.0
    python scripts/compare_math_verify.py PAIRS.jsonl...

Each side parses both answers of every pair and compares them, on one thread, and keeps its fastest pass. math-verify's
import is not counted, and its caches stay warm.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

from math_verify import parse, verify

PASSES = 5


def math_verify_pass(pairs: list[dict]) -> tuple[float, int]:
    """The CPU seconds taken, and how many verdicts match the file's."""
    start = time.process_time()
    verdicts = [verify(parse(f"${pair['gold']}$"), parse(f"${pair['answer']}$")) for pair in pairs]
    return time.process_time() - start, sum(verdict == pair["equal"] for verdict, pair in zip(verdicts, pairs))


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    arguments.add_argument("files", nargs="+", type=Path)
    for path in arguments.parse_args().files:
        command = ["cargo", "run", "--quiet", "--release", "-p", "uopsd-core", "--example", "grade_pairs", "--", path]
        ours = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        pairs = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]
        seconds, agreed = min(math_verify_pass(pairs) for _ in range(PASSES))
        print(f"{path.name}: {len(pairs)} pairs; uopsd is {seconds / ours['seconds']:.0f} times as fast")
        print(f"  math-verify agrees on {agreed} in {1000 * seconds:.1f} ms")
        print(f"  uopsd agrees on {len(pairs) - len(ours['disagreements'])} in {1000 * ours['seconds']:.1f} ms")
        for pair in ours["disagreements"]:
            print(f"    the file says {'equal' if pair['equal'] else 'different'}: {pair['gold']}    {pair['answer']}")


if __name__ == "__main__":
    main()
