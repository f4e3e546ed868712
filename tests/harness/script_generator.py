"""Makes job scripts, and plans for interrupting them, from a seed. script_trial.py runs them.

A script's own commands run again in each attempt, so they are idempotent. Its steps' actions are not: see
tests/programs/script_step.c. Any sequence of those is valid, and gives the same files in every plain run.
"""

import random
import shlex
from dataclasses import dataclass, field
from typing import Optional

SHARED = "shared.txt"  # several ranks, jobs and programs append to it
RANK = "${PMI_RANK:-$OMPI_COMM_WORLD_RANK}"
LARGEST_INPUT = 60_000  # MPICH's launcher gives up on a rank that leaves more unread than a pipe holds

# What can happen to a script, and how often. script_trial.py has a method for each.
EVENTS = {"checkpoint": 5, "stop": 4, "crash": 5, "kill_rank": 3, "term_ranks": 1, "term_all": 2,
          "crash_in_checkpoint": 1}
DISK_EVENTS = {"disk_error": 6, "disk_outage": 6}


@dataclass(frozen=True)
class Step:
    name: str  # the program's word
    actions: int
    is_saved_by_sigterm: bool  # when that goes to all processes at once


@dataclass(frozen=True)
class Event:
    kind: str
    step: Step
    after: int  # so many of the step's actions
    delay: Optional[float]  # the step runs on for so many seconds first; with None it waits where it is
    number: int  # chooses a rank, or the size of a fault
    crash_again: Optional[float]  # so many seconds into the next attempt, if the event ends this one

    def __str__(self) -> str:
        return (f"{self.kind}({self.number}) in step {self.step.name} after action {self.after}"
                + (f" and {self.delay:.3f} s more" if self.delay is not None else "")
                + (f", and a crash {self.crash_again:.3f} s into the next run" if self.crash_again else ""))


@dataclass
class JobScript:
    ranks: int
    store: str  # where CKPT_DIR is: "outside" or "inside" the working directory, or on a "flaky" disk
    settings: dict[str, str]
    lines: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    plan: list[Event] = field(default_factory=list)

    def __str__(self) -> str:
        return "\n".join([f"# {self.ranks} ranks, CKPT_DIR {self.store}, {self.settings}", *self.lines,
                          *(f"# {event}" for event in self.plan)])


@dataclass
class Scenario:
    files: dict[str, str]  # in the working directory at the start
    jobs: list[JobScript]  # side by side in that directory, each with its own CKPT_DIR
    has_writer: bool  # a program without the library appends to SHARED all the while

    def __str__(self) -> str:
        writer = [f"# another program appends to {SHARED}"] * self.has_writer
        return "\n\n".join([*map(str, self.jobs), *writer])


class Author:
    """Writes one job. Its files but SHARED begin with `name`, and those that take output with NAME.log."""

    def __init__(self, dice: random.Random, name: str) -> None:
        self.dice = dice
        self.name = name
        self.job = JobScript(ranks=dice.choice((1, 2, 2, 2, 2, 3)),
                             store=dice.choice(("outside", "outside", "inside", "inside", "flaky")),
                             settings={"CKPT_INTERVAL": "0.1s"} if self.chance(0.1) else {})
        self.is_careless = self.job.store != "flaky" and self.chance(0.15)  # goes on after a step that fails
        self.uses_tmpdir = self.chance(0.4)
        self.shares_tmpdir = self.chance(0.3)  # between its steps
        # How the script saves each step's. A careless one would move that of a step that has only stopped.
        self.keeps_results = dice.choice(("", "", "cp", "cp" if self.is_careless else "mv"))

    def chance(self, probability: float) -> bool:
        return self.dice.random() < probability

    def pick(self, weights: dict[str, int]) -> str:
        return self.dice.choices(list(weights), list(weights.values()))[0]

    # Actions

    def place(self) -> str:
        """The start of a path."""
        if self.uses_tmpdir and self.chance(0.4):
            return f"~/{self.name}" + ("" if self.shares_tmpdir else "@")
        return self.name

    def file_action(self) -> list[str]:
        place = self.place()
        everyone, own = ("*", ".%") if self.chance(0.25) and "@" not in place else ("", "")
        one, two = (place + suffix + own for suffix in self.dice.sample((".1", ".2", ".old", ".dir/3"), 2))
        if "@" in place:  # the program replaces one @ in an action
            forms = ["add={one}", "log={one}", "write={one}", "patch={one}", "sum={one}", "map={map}",
                     "remove={one}", "mkdir={place}.dir"]
        else:
            forms = ["add={one}", "add={one}", "log={one}", "log={one}", "stream={stream}", "write={one}",
                     "patch={one}", "cut={one}", "sum={one}", "sum={one}", "move={one}:{two}", "remove={one}",
                     "write={place}.new{own} move={place}.new{own}:{one}", "link={one}:{two}", "map={map}",
                     "sum={map}", "remove={map}", "mkdir={place}.dir", "remove={place}.dir",
                     "symlink={name}.1{own}:{place}.link{own}", "add={place}.link{own}",
                     "remove={place}.link{own}"]
        if self.job.store == "flaky":  # from another file system, a removed hard link refuses the rollback
            forms = [form for form in forms if not form.startswith("link=")]
        form = self.dice.choice(forms)
        everyone = "" if form.endswith(".dir") else everyone
        return [everyone + action.format(one=one, two=two, place=place, own=own, name=self.name,
                                         map=f"{place}.map{own}", stream=f"{place}.stream{own}")
                for action in form.split()]

    def child_action(self) -> list[str]:
        place = self.place().replace("@", "").replace("~", '"$TMPDIR"') if self.shares_tmpdir else self.name
        one, two = (place + suffix for suffix in self.dice.sample((".1", ".2", ".old"), 2))
        return ["system=" + self.dice.choice((
            f"echo child @ >>{one}", f"echo child @ >{one}", f"echo @ child of 0 >>{SHARED}",
            f"[ ! -e {one} ] || cp --remove-destination {one} {two}", f"rm -f {one}",
            f"[ ! -e {one} ] || sed -i s/of/by/ {one}", f"echo child @ | tee -a {one}",
            f"mkdir -p {place}.dir && echo child >>{place}.dir/3", f"rm -rf {place}.dir"))]

    def actions(self, reads_input: bool, joins_errors: bool) -> list[str]:
        # A launcher may put another stream's line into the middle of one that is unfinished.
        prints = ["digest", *(["*digest", "*digest", "error=warning @"] if joins_errors or self.chance(0.6)
                              else ["part=... ", "print=line @"])]
        kinds = {"file": 10, "child": 2, "print": 5, "shared": 3, "deck": 1, "input": 3 * reads_input}
        actions: list[str] = []
        for _ in range(self.dice.randint(6, 24)):
            actions += {
                "file": self.file_action,
                "child": self.child_action,
                "print": lambda: [self.dice.choice(prints)],
                "shared": lambda: [self.dice.choice(("add=", "*add=", "log=", "*log=")) + SHARED],
                "deck": lambda: [f"sum={self.name}.deck"],
                "input": lambda: [f"input={self.dice.choice((1, 100, 5000, 20000))}"],
            }[self.pick(kinds)]()
        if self.keeps_results:
            actions.insert(len(actions) // 3, f"write={self.name}.result")
        return [*actions, *["input"] * reads_input, "digest"]

    # The script

    def redirect(self, launch: str, joins_errors: bool) -> str:
        """`launch` has {wrapper} where a program around each rank may go."""
        own, common = f"{self.name}.log.$each", f"{self.name}.log.all"
        if joins_errors:  # a later attempt empties the log of what the launcher has said about a failure
            form = self.dice.choice((f">{own} 2>&1", f"2>&1 | tee {own}"))
            return f"{launch.replace('{wrapper}', '')} {form}"
        if self.chance(0.2):
            inner = self.dice.choice(('exec "$0" "$@" {}', '"$0" "$@" {}; exit $?'))
            target = self.dice.choice((f">{own}.{RANK}", f">>{common}.{RANK}"))
            return launch.replace("{wrapper}", f"sh -c {shlex.quote(inner.format(target))} ")
        form = self.dice.choice(("{}", "{}", f"{{}} >{own}", f"{{}} >{own}", f"{{}} >>{common}",
                                 f"{{}} >>{common}", f"{{}} | tee {own}",
                                 f"{{}} | tee -a {common} >/dev/null",
                                 f'result=$({{}}); echo "$result" >{own}'))
        return form.format(launch.replace("{wrapper}", ""))

    def command(self, labels: list[str], told_by: str) -> str:
        """A line that launches a step for each label. That is in $each, and becomes the step's word."""
        is_under_run = self.chance(0.4)
        joins_errors = not is_under_run and self.chance(0.2)
        source = self.dice.choice(("", "", "file", "pipe")) if told_by != "input" else "pipe"
        first = {"argument": "read={}.name.$each", "variable": "env=CASE", "input": "word",
                 "file": "read={}.control"}[told_by].format(self.name)
        actions = self.actions(reads_input=bool(source), joins_errors=joins_errors)
        launch = "".join([
            {"pipe": f"{{ echo $each; cat {self.name}.in; }} | "}.get(source, ""),
            "CASE=$each " * (told_by == "variable"), "CKPT_LOG=error " * joins_errors,
            '"${RUN[@]}" ' * is_under_run, f'"${{MPIRUN[@]}}" {{wrapper}}"$STEP" {self.name} {first} ',
            shlex.join(actions), f" <{self.name}.in" * (source == "file")])
        before = {"argument": f"echo $each >{self.name}.name.$each; ",
                  "file": f"echo $each >{self.name}.control; "}.get(told_by, "")
        line = self.redirect(launch, joins_errors)
        # A bare launcher kills its ranks at once, and so may one whose wrapper or reader dies of the signal.
        is_saved = is_under_run and "exit $?" not in line and "| tee" not in line.rpartition("digest")[2]
        self.job.steps += [Step(label, 1 + len(actions), is_saved) for label in labels]
        return before + line

    def write_script(self, steps: int) -> None:
        lines = self.job.lines
        lines += ["set +e"] * self.is_careless
        lines += [f"exec >{self.name}.log"] * self.chance(0.5)
        lines += ["echo begin", "export each"]
        lines += [f"echo 'size = 7' >{self.name}.deck"] * self.chance(0.5)
        labels = [self.name + str(number) for number in range(1, steps + 1)]
        result = f"{self.name}.result"
        while labels:
            count = self.dice.randint(1, len(labels))
            told_by = self.pick({"argument": 3, "variable": 2, "input": 2, "file": 1})
            now, labels = labels[:count], labels[count:]
            lines += [f"for each in {' '.join(now)}; do", f"  {self.command(now, told_by)}",
                      *[f"  {self.keeps_results} {result} {result}.$each"] * bool(self.keeps_results),
                      "  echo after $each", "done"]
        lines += [f"cat {self.name}.[12] 2>/dev/null | cksum >{self.name}.summary || true"] * self.chance(0.3)

    # The plan

    def write_plan(self, events: int) -> None:
        kinds = EVENTS | (DISK_EVENTS if self.job.store == "flaky" else {})
        if self.is_careless:  # without the library, too, it would go on from a step that has crashed
            del kinds["kill_rank"], kinds["term_ranks"]
        chosen = [self.pick(kinds) for _ in range(events)]
        if chosen[-1] == "checkpoint" or chosen[-1] in DISK_EVENTS:
            chosen.append("crash")
        steps = sorted(self.dice.choices(self.job.steps, k=len(chosen)), key=self.job.steps.index)
        for step in self.job.steps:
            places = sorted(self.dice.randint(1, step.actions) for _ in range(steps.count(step)))
            for after in places:
                self.job.plan.append(Event(
                    chosen.pop(0), step, after, self.dice.uniform(0, 0.02) if self.chance(0.4) else None,
                    self.dice.randrange(30), self.dice.uniform(0.01, 0.3) if self.chance(0.15) else None))

    def files(self) -> dict[str, str]:
        size = self.dice.choice((40, 9000, LARGEST_INPUT))
        return {f"{self.name}.in": "".join(f"{number:07}\n" for number in range(size // 8)),
                f"{self.name}.deck": "size = 7\n", f"{self.name}.log.all": "of an earlier job\n",
                f"{self.name}.old": "old data\n" * self.dice.choice((1, 500, 40_000))}


def generate(seed: int) -> Scenario:
    dice = random.Random(seed)
    company = dice.choice(("none", "none", "none", "writer", "job"))
    scenario = Scenario({SHARED: "from before\n"}, [], has_writer=company == "writer")
    sizes = [("a", dice.choice((1, 1, 2, 2, 3)), dice.randint(1, 4)), *[("b", 1, 1)] * (company == "job")]
    for name, steps, events in sizes:
        author = Author(dice, name)
        author.write_script(steps)
        author.write_plan(events)
        scenario.jobs.append(author.job)
        scenario.files |= author.files()
    return scenario
