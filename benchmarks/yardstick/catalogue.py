"""Every problem by name.

Run as a batch simulator:  python catalogue.py NAME design.csv results.csv
"""

import sys

import held_out
import practice
import problems

PROBLEMS = problems.PROBLEMS | practice.PROBLEMS | held_out.PROBLEMS

if __name__ == "__main__":
    problems.run_batch(PROBLEMS[sys.argv[1]], sys.argv[2], sys.argv[3])
