# A GitHub Actions workflow, for .github/workflows/ in a repository that holds a study's config,
# simulator and run file. It fails if the stored results no longer follow from them.
name: verify

on: [push, pull_request]

permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # Pin the hmwave that made study.h5 in requirements.txt, and build the simulator here.
      - run: pip install -r requirements.txt
      # With no Slurm on this machine, the five reruns are made on the spot.
      - run: hmwave verify study.h5 --rerun 5
      - run: hmwave report study.h5
      - uses: actions/upload-artifact@v6
        with:
          name: report
          path: study.html
