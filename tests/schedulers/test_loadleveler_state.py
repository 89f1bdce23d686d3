from datetime import UTC

import pytest

from batchguard_schedulers import control_of, state_of
from batchguard_schedulers.model import Access
from batchguard_schedulers.site import Answer, SchedulerError, Site
from batchguard_simulation.formats.loadleveler import date, record
from batchguard_simulation.model import Run
from tests.support.loadleveler import NOON, answers, job_class, listing, machine, step
from tests.support.runner import scripted_site


def state(script):
    return state_of(scripted_site("loadleveler", script, zone=UTC))


MIXED = [
    machine("a", running=3),
    machine(
        "b", running=1, ConsumableResources="ConsumableCpus(12,16) ConsumableMemory(1 gb,2 gb)"
    ),
    machine("c", "Draining", 1, ConsumableResources="ConsumableCpus*(3,4)"),
    machine("d", ConsumableResources="ConsumableCpus< 1 3 5-9 >< 0-15 >", DrainedClasses="short"),
    machine("e", "Down", ConsumableResources="ConsumableCpus(4,4)"),
    machine("f", "Idle", DrainedClasses="long short"),
]


def test_machines():
    nodes = state(answers(machines=MIXED)).nodes()
    assert [(node.name, node.state, node.slots, node.used, node.free) for node in nodes] == [
        ("a", "up", 8, 3, 5),
        ("b", "up", 16, 4, 12),
        ("c", "drained", 4, 1, 0),
        ("d", "up", 16, 9, 7),
        ("e", "down", 4, 0, 0),
        ("f", "drained", 8, 0, 0),
    ]
    assert (nodes[0].queues, nodes[0].memory) == (("long", "short"), 2**31)


def test_cpus_are_counted_with_and_without_consumable_resources():
    assert state(answers(machines=MIXED)).details() == {
        "version": "5.1.0.19",
        "has_total_cputime_limit": False,
        "machines": 5,
        "running_tasks": 5,
        "machine_distribution": "1cpu:5",
        "consumable_cpus": 36,
        "consumed_cpus": 14,
        "consumable_distribution": "4cpu:1 16cpu:2",
    }


def test_classes():
    limits = {"Maxjobs": 9, "User default": "maxidle(-1) maxjobs(2)", "Include_Users": "ann bob"}
    old = job_class("old", Job_cpu_limit="00:10:00, undefined (600 seconds, undefined)")
    classes = [
        job_class("long", **limits),
        job_class("short", Free_slots=40),
        old.replace("Default_wall", "Def_wall"),
    ]
    long, short, old = state(answers(machines=MIXED, classes=classes)).queues()
    assert (long.slots, long.free, long.max_wall, long.default_wall) == (16, 15, 172800, 7200)
    assert (long.max_running, long.max_running_per_user, long.max_cpu) == (9, 2, None)
    assert long.users == Access(("ann", "bob"))
    assert (short.free, short.max_running, short.max_running_per_user) == (5 + 12, 16, 16)
    assert (old.starting, old.free, old.default_wall, old.max_cpu) == (False, 0, 7200, 600)


@pytest.mark.parametrize(
    ("status", "ours", "letter"),
    [
        ("Running", "running", "R"),
        ("Starting", "running", "O"),
        ("Checkpointing", "running", "O"),
        ("Idle", "pending", "Q"),
        ("Deferred", "pending", "Q"),
        ("User and System Hold", "held", "S"),
        ("Not Queued", "held", "O"),
        ("Preempted", "suspended", "O"),
        ("Remove Pending", "finishing", "E"),
        ("Completed", "finished", "E"),
    ],
)
def test_statuses(status, ours, letter):
    (job,) = state(answers([step(1, {"Status": status})])).jobs()
    assert (job.state, job.details["arc_status"], job.details["status"]) == (ours, letter, status)
    assert (job.nodes, job.start) == (
        ((), None) if ours in ("pending", "held") else (("wn1",), NOON + 10)
    )


def test_a_job():
    usage = {"Step Cpus": 4, "Step Total Time": "  1+00:00:01.000000"}
    (job,) = state(answers([step(1, usage)])).jobs()
    assert (job.id, job.user, job.group, job.queues) == ("head.1.0", "ann", "atlas", ("long",))
    assert (job.slots, job.wall_limit, job.details["cpu_seconds"]) == (4, 7200, 86401)


def test_one_users_odd_directory_hides_no_job_and_names_no_node():
    odd = step(1, {"Initial Working Dir": "/x\n Allocated Host: wn9\n Owner: bob"})
    jobs = state(answers([odd, step(2)])).jobs()
    assert [(job.user, job.nodes) for job in jobs] == [("ann", ()), ("ann", ("wn1",))]


def test_an_empty_queue_is_no_error():
    assert state(answers()).jobs() == []


@pytest.mark.parametrize(
    ("query", "command", "answer"),
    [
        ("jobs", "llq -l -x", Answer(1, "", "llq: 2512-301 An error occurred")),
        ("jobs", "llq -l -x", "llq: 2539-463 Cannot connect\n"),
        ("jobs", "llq -l -x", ""),
        ("jobs", "llq -l -x", step(1)),
        ("jobs", "llq -l -x", listing(step(1), "")),
        ("running", "llq -r", "head.1.0!R!05/29/2026 12:00!wn"),
        ("nodes", "llstatus -l", ""),
        ("nodes", "llstatus -l", machine("wn1")),
        ("nodes", "llstatus -l", machine("wn1") + machine("wn2")[:200]),
        ("queues", "llclass -l", job_class("long")[:200]),
        ("queues", "llclass -l", job_class("long")[:-2]),
        ("details", "llstatus -v", ""),
    ],
)
def test_a_failed_or_cut_off_answer_is_an_error(query, command, answer):
    with pytest.raises(SchedulerError):
        getattr(state(answers() | {command: answer}), query)()


def test_running_asks_in_full_only_for_new_attempts():
    brief = "head.example.org.1.0!R!05/29/2026 12:00!wn1\nhead.example.org.2.0!I!!\n"
    script = {"llq -r": brief, "llq -l head.example.org.1.0": listing(step(1))}
    cluster = state(script)
    (job,) = cluster.running()
    assert (job.id, job.name, job.nodes, job.time) == ("head.1.0", "fit", ("wn1",), NOON + 10)
    assert job.polled
    assert cluster.running() == [job]
    assert [call[1] for call in cluster.site.runner.calls] == ["-r", "-l", "-r"]

    script["llq -r"] = brief.replace("wn1", "wn2")
    script["llq -l head.example.org.1.0"] = listing(step(1, {"Allocated Host": "wn2"}))
    assert cluster.running()[0].nodes == ("wn2",)


def test_finished_joins_the_history_and_the_queue():
    def done(number, end):
        ending = {"Status": "Completed", "Completion Date": date(end), "Completion Code": 0}
        return step(number, ending | {"Job Step Id": f"ce01.example.org.{number}.0"})

    run = Run(1, "ann", "fit", "long", ("wn1",), NOON, NOON + 10, NOON + 90, 0, 7200)
    script = {
        "llq -r": "".join(f"ce01.{number}.0!C!!wn1\n" for number in (1, 2, 3)),
        "llq -l": listing(done(1, NOON + 90), done(2, NOON + 60), done(3, NOON + 20)),
        f"llsummary -l -e {NOON + 60} to": record(run) + record(run._replace(number=4, end=NOON)),
    }
    rejections = []
    jobs = state(script).finished(NOON + 60, rejections.append)
    assert [(job.id[-3:], job.cpu_seconds) for job in jobs] == [("2.0", None), ("1.0", 80)]
    assert len(rejections) == 1


class Startd:
    """One machine that obeys llctl, and shows it a look later."""

    def __init__(self, drained=()):
        self.state, self.drained = "Running", set(drained)
        self.orders = []
        self.shown = self.listing()

    def listing(self):
        return machine("wn1.example.org", self.state, DrainedClasses=" ".join(self.drained))

    def __call__(self, argv, env):
        if argv[0] == "llstatus":
            shown, self.shown = self.shown, self.listing()
            return Answer(0, shown)
        self.orders.append(" ".join(argv))
        verb, _, *classes = argv[3:]
        self.drained ^= set(classes)
        if not classes:
            self.state = "Draining" if verb == "drain" else "Running"
        return Answer(0, "")


@pytest.mark.parametrize(("by_admin", "classes"), [([], ""), (["short"], " long")])
def test_drain_and_release_leave_an_admins_class_drained(by_admin, classes):
    startd = Startd(by_admin)
    control = control_of(Site(scheduler="loadleveler", runner=startd))
    assert not control.inspect("wn1").closed
    parts = control.drain("wn1", "batchguard: black hole")
    assert control.inspect("wn1").closed
    with pytest.raises(SchedulerError, match="already closed"):
        control.drain("wn1", "again")
    control.release("wn1", parts)
    assert not control.inspect("wn1").closed
    assert startd.orders == [f"llctl -h wn1 {verb} startd{classes}" for verb in ("drain", "resume")]
    assert startd.drained == set(by_admin)


@pytest.mark.parametrize("name", ["-g", "wn1 wn2", "wn7"])
def test_only_one_known_machine_is_drained(name):
    startd = Startd()
    with pytest.raises(SchedulerError):
        control_of(Site(scheduler="loadleveler", runner=startd)).drain(name, "why")
    assert not startd.orders
