"""Runs cases in child processes, and goes on in a new one after a crash, a hang or a spoilt context."""

import multiprocessing
import multiprocessing.connection
import os
import time
import traceback
from collections import deque
from dataclasses import dataclass, field

from .case import FAMILIES, Case, Process
from .interface import interface


@dataclass(frozen=True)
class Task:
    family: str
    seed: int
    index: int


@dataclass
class Outcome:
    observations: dict = field(default_factory=dict)
    chosen: dict = field(default_factory=dict)
    checksums: list = field(default_factory=list)
    accident: str = ""  # a crash, a hang, or an exception in the family


def serve(connection, quiet):
    if quiet:
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    process = Process()
    while True:
        for task in connection.recv():
            case, accident = Case(process, f"{task.family}/{task.seed}", task.index), ""
            try:
                case.run(FAMILIES[task.family].body)
            except Exception:
                accident = traceback.format_exc(limit=-4)
            sound = process.is_sound()
            chosen = {name: str(value).replace(" ", "") for name, value in case.chosen.items()}
            connection.send((Outcome(case.observations, chosen, case.checksums, accident), sound))
            if not sound:
                os._exit(0)


class Worker:
    def __init__(self, quiet):
        self.connection, far_end = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(target=serve, args=(far_end, quiet), daemon=True)
        self.process.start()
        far_end.close()
        self.tasks = deque()
        self.heard = 0.0

    def give(self, tasks):
        self.tasks = deque(tasks)
        self.connection.send(list(tasks))
        self.heard = time.monotonic()

    def receive(self, timeout):
        """The outcome of the first task if there is one yet, and whether the process can go on."""
        if not self.connection.poll():
            hung = time.monotonic() - self.heard > timeout
            return (Outcome(accident=f"no answer in {timeout} seconds"), False) if hung else (None, True)
        self.heard = time.monotonic()
        try:
            return self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            return Outcome(accident=f"the process ended with status {self.process.exitcode}"), False

    def stop(self):
        self.process.kill()
        self.connection.close()


def run(batches, jobs, timeout, seconds=float("inf"), quiet=True):
    """Yields each task with its outcome, until `seconds` have passed. A batch is a list of tasks, run in order."""
    interface()  # once, for all the children
    waiting, workers, end = deque(filter(None, batches)), [], time.monotonic() + seconds
    try:
        while (waiting or any(worker.tasks for worker in workers)) and time.monotonic() < end:
            workers += [Worker(quiet) for _ in range(min(jobs - len(workers), len(waiting)))]
            for worker in workers:
                if waiting and not worker.tasks:
                    worker.give(waiting.popleft())
            busy = [worker for worker in workers if worker.tasks]
            multiprocessing.connection.wait([worker.connection for worker in busy], timeout=0.5)
            for worker in busy:
                outcome, sound = worker.receive(timeout)
                if outcome:
                    yield worker.tasks.popleft(), outcome
                if not sound:
                    worker.stop()
                    workers.remove(worker)
                    if worker.tasks:
                        waiting.appendleft(worker.tasks)
    finally:
        for worker in workers:
            worker.stop()
