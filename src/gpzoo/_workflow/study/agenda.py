"""The order in which a study's cells run."""

import dataclasses
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait

from gpzoo._workflow.study.cells import Cell, Outcome, Outcomes, failure
from gpzoo._workflow.study.store import Record, Store


class Agenda:
    """The cells that a folder lacks. Each is ready to run once its guide has ended."""

    def __init__(self, cells: dict[str, Cell], store: Store) -> None:
        self._waiting: dict[str, Cell] = {}
        self._records: dict[str, Record] = {}
        for key, cell in cells.items():  # A guide comes before the cells that it guides.
            # A cell whose guide failed went without. It is run again, to end as it would in a run without the failure.
            if not store.is_done(key) or (cell.guided_by in self._waiting and (store.get(key) or {}).get("unguided")):
                self._waiting[key] = cell
            elif cell.guides:
                self._records[key] = store.get(key) or {}
        self.size = len(self._waiting)

    def ready(self) -> dict[str, Cell]:
        """The cells that could start now."""
        return {key: c for key, c in self._waiting.items() if not c.guided_by or c.guided_by in self._records}

    def take(self, key: str) -> Cell:
        """A ready cell, with its guide's draws."""
        cell = self._waiting.pop(key)
        return dataclasses.replace(cell, guide=self._records[cell.guided_by].get("guide")) if cell.guided_by else cell

    def ended(self, key: str, outcome: Outcome) -> tuple[str, Outcome]:
        """Note a cell's outcome, and pass it on."""
        self._records[key] = {"guide": outcome.record.get("guide")}
        return key, outcome

    def deal(self, slots: int, submit: Callable[[int, Cell], Future[Outcome]]) -> Outcomes:
        """Start a cell in each of so many slots at once, and return the outcomes in the order in which they end."""
        last: dict[int, Cell] = {}
        running: dict[Future[Outcome], tuple[int, str]] = {}

        def feed() -> None:
            for slot in sorted(set(range(slots)) - {slot for slot, _ in running.values()}):
                # Cells that others wait for go first, then sampled ones, so that the quick ones fill the end. Within
                # those a worker keeps to what it has compiled, and otherwise takes what no other worker has.
                taken = {cell.program for cell in last.values()}
                mine = last[slot].program if slot in last else None
                ranks = {
                    key: (not cell.guides, not cell.samples, cell.program != mine, cell.program in taken)
                    for key, cell in self.ready().items()
                }
                if ranks:
                    last[slot] = self.take(key := min(ranks, key=ranks.__getitem__))
                    running[submit(slot, last[slot])] = slot, key

        def outcomes() -> Outcomes:
            while running:
                done = wait(running, return_when=FIRST_COMPLETED).done
                for future in [future for future in running if future in done]:
                    error = future.exception()
                    if isinstance(error, BrokenExecutor):
                        error = RuntimeError("its worker process died, perhaps for want of memory. Try fewer jobs.")
                    ended = self.ended(running.pop(future)[1], future.result() if error is None else failure(error))
                    feed()
                    yield ended

        feed()
        return outcomes()
