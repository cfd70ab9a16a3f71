"""What the ways of running a simulator have in common."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

from hmwave.simulator.function_worker import fresh_folder
from hmwave.simulator.inputs.copies import files_in
from hmwave.simulator.inputs.run_inputs import Inputs, Run
from hmwave.simulator.local.processes import Children
from hmwave.simulator.local.tidying import stays, tidies
from hmwave.simulator.requests import Request
from hmwave.simulator.results.inspector import Inspector
from hmwave.simulator.results.journal import Outcome
from hmwave.simulator.results.kept_runs import Remains, Witnesses, witnesses_of


class Runner(ABC):
    """Makes runs one after another. Each thread has its own."""

    appetite = 1  # how many requests it would like next

    def __init__(self, inputs: Inputs, inspector: Inspector, children: Children) -> None:
        self.inputs = inputs
        self.settings = inputs.settings
        self.inspector = inspector
        self.children = children

    def outcomes(self, requests: Sequence[Request]) -> Iterator[list[Outcome]]:
        """One for each request, as soon as they are known."""
        runs = {}
        for request in requests:
            try:
                runs[request.run_id] = self.inputs.resolve(request)
            except ValueError as error:
                result = self.inspector.failure(Run(request, {}, {}), f"{error}.", 0.0)
                yield [Outcome(request, result)]
        for outcomes in self.make(list(runs.values())) if runs else ():
            self.inspector.check_space(suspicious=any(each.result.message for each in outcomes))
            witnesses: dict[str, Witnesses] = {"": {}}
            for each in outcomes:
                if remains := each.remains:
                    if remains.folder not in witnesses:
                        witnesses[remains.folder] = self._witnesses(remains)
                    remains.witnesses = witnesses[remains.folder]
                    remains.parameters = runs[each.request.run_id].parameters
                    remains.returned = remains.returned if self.settings.keep else "null"
            yield outcomes

    def _witnesses(self, remains: Remains) -> Witnesses:
        """Files that the run wrote, and first those that will stay."""
        folder = os.path.join(self.inspector.root, remains.folder)
        names = [name for name in files_in(folder) if name not in remains.leftovers]
        if tidies(self.settings):
            names.sort(key=lambda name: not stays(self.settings, name))
        return witnesses_of(folder, names)

    @abstractmethod
    def make(self, runs: list[Run]) -> Iterator[list[Outcome]]: ...

    @abstractmethod
    def describe(self, run: Run) -> str: ...

    def close(self) -> None:  # noqa: B027  # most have nothing to release
        """Release whatever outlives a run."""

    def new_folder(self, stem: object) -> Path:
        return Path(fresh_folder(os.path.join(self.inspector.root, str(stem))))
