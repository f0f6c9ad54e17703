"""Writes a long trace to time the reader on: the events of a short one, repeated with new times and ids.

Usage: python repeat_trace.py TRACE.json.gz COPIES OUT.json
"""

import gzip
import re
import sys

NUMBERED = re.compile(r'("(?:ts|id|External id|correlation|Sequence number)": )(\d+)')
# More than the microseconds, and the ids, that one recorded step spans.
SHIFT = 100_000


def main() -> None:
    source, copies, target = sys.argv[1], int(sys.argv[2]), sys.argv[3]
    with gzip.open(source, "rt") as file:
        text = file.read()
    start, end = text.index("[", text.index('"traceEvents"')) + 1, text.rindex("]")
    parts = NUMBERED.split(text[start:end])
    numbers = [int(number) for number in parts[2::3]]
    with open(target, "w") as out:
        out.write(text[:start])
        for copy in range(copies):
            parts[2::3] = [str(number + copy * SHIFT) for number in numbers]
            out.write("," * (copy > 0) + "".join(parts))
        out.write(text[end:])


if __name__ == "__main__":
    main()
