"""What the real Slurm of the testbed tests cannot be made to do."""

import re
import time
from pathlib import Path

import pytest

from batchguard_schedulers import control_of, state_of
from batchguard_schedulers.control import Gate
from batchguard_schedulers.model import Access
from batchguard_schedulers.site import Answer, SchedulerError, Site
from tests.support.runner import scripted_site

FIXTURES = Path(__file__).parent.parent / "fixtures" / "slurm"
NODES = (FIXTURES / "scontrol-show-node.txt").read_text()
PARTITIONS = (FIXTURES / "scontrol-show-partition.txt").read_text()
SHOW = "scontrol --all show "
DEAD = Answer(1, "", "Unable to contact slurm controller (connect failure)")


def one_node(state, reason=""):
    return NODES.partition("\n\n")[0].replace("State=IDLE", f"State={state}") + f"\n{reason}\n"


def answering(**answers):
    """A site whose commands print those rows, with the mark that they are asked to use."""

    def runner(argv, env):
        answer = answers[argv[0]]
        answer = answer(argv) if callable(answer) else answer
        if isinstance(answer, Answer):
            return answer
        mark = re.search("<.*?>", " ".join(argv))[0]
        return Answer(0, answer.replace("|", mark))

    return Site(scheduler="slurm", runner=runner)


@pytest.mark.parametrize(
    ("flags", "state", "closed"),
    [
        ("MIXED+PLANNED", "up", False),
        ("IDLE+CLOUD+POWERED_DOWN", "up", False),
        ("IDLE+NOT_RESPONDING", "down", False),
        ("IDLE*", "down", False),
        ("IDLE+MAINTENANCE+RESERVED", "drained", False),
        ("ALLOCATED+DRAIN", "drained", True),
        ("IDLE+FAIL", "drained", True),
        ("DOWN+DRAIN", "down", True),
    ],
)
def test_node_states(flags, state, closed):
    site = scripted_site("slurm", {SHOW + "node": one_node(flags)})
    assert state_of(site).nodes()[0].state == state
    assert control_of(site).inspect("wn01").closed == closed


def test_a_reason_is_read_whole_without_its_stamp():
    reason = "   Reason=ours [root@1798900974]\n          and theirs\n   Comment=x\n"
    site = scripted_site("slurm", {SHOW + "node": one_node("IDLE+DRAIN", reason)})
    assert control_of(site).inspect("wn01") == Gate(True, "ours and theirs")


def test_a_name_for_several_nodes_is_not_drained():
    site = scripted_site("slurm", {SHOW + "node": NODES})
    with pytest.raises(SchedulerError, match="one Slurm node"):
        control_of(site).drain("rack1", "why")
    assert len(site.runner.calls) == 1


@pytest.mark.parametrize(
    ("state", "accepting", "starting"),
    [("UP", True, True), ("DOWN", True, False), ("DRAIN", False, True), ("INACTIVE", False, False)],
)
def test_partition_states(state, accepting, starting):
    partitions = PARTITIONS.replace("State=UP", f"State={state}")
    site = scripted_site("slurm", {SHOW + "node": NODES, SHOW + "partition": partitions})
    assert [(q.slots, q.max_wall, q.accepting, q.starting) for q in state_of(site).queues()] == [
        (8, 172800, accepting, starting),
        (4, 1800, accepting, starting),
    ]


@pytest.mark.parametrize(
    ("lists", "groups", "accounts"),
    [
        ("AllowGroups=ALL AllowAccounts=ALL", Access(), Access()),
        ("AllowGroups=atlas,cms AllowAccounts=lhcb", Access(("atlas", "cms")), Access(("lhcb",))),
        ("AllowGroups=ALL DenyAccounts=ops,dteam", Access(), Access(barred=("ops", "dteam"))),
    ],
)
def test_who_may_use_a_partition(lists, groups, accounts):
    partitions = PARTITIONS.replace("AllowGroups=ALL AllowAccounts=ALL", lists)
    site = scripted_site("slurm", {SHOW + "node": NODES, SHOW + "partition": partitions})
    queue = state_of(site).queues()[0]
    assert (queue.users, queue.groups, queue.accounts) == (Access(), groups, accounts)


@pytest.mark.parametrize("output", [DEAD, "", NODES[:-40], NODES[:60] + "\n"])
def test_no_answer_is_never_an_empty_cluster(output):
    with pytest.raises(SchedulerError):
        state_of(scripted_site("slurm", {SHOW + "node": output})).nodes()


@pytest.mark.parametrize("output", [DEAD, "7|ada|wo", "7|ada|\n", "unasked for\n"])
def test_cut_off_jobs_are_an_error(output):
    with pytest.raises(SchedulerError):
        state_of(answering(squeue=output)).running()


def test_polling_a_slurm_that_keeps_no_command_lines():
    row = "7|ada|x|{}|batch|10:00|1798900974|1798900980|wn01|2|1798900970|0:0|1:0|6|00:00:00|\n"

    def sacct(argv):
        if "SubmitLine" in argv[-1]:
            return Answer(1, "", 'sacct: error: Invalid field requested: "SubmitLine"')
        return row.format("FAILED") + row.format("FOO")

    rejections = []
    [job] = state_of(answering(sacct=sacct)).finished(1798900000, rejections.append)
    assert (job.outcome, job.time, job.cores, job.cpu_seconds) == ("failed", 1798900980, 2, None)
    assert [str(each) for each in rejections] == ["sacct:2: unknown job state 'FOO'"]


def test_a_job_whose_start_has_not_reached_accounting_is_not_taken_for_roots():
    now = int(time.time())

    def stub(raw_id, state, end=now):
        return f"{raw_id}|root|allocation|{state}|||{end}|{end}|wn03|1|{end}|0:0|1:0|0|0||\n"

    stubs = stub(27, "FAILED") + stub(28, "FAILED") + stub(29, "COMPLETED")
    site = answering(
        sacct=stubs + stub(5, "FAILED", now - 100), squeue="27|18_9|ada|sim|batch|10:00|4||\n"
    )
    rejections = []
    [job] = state_of(site).finished(now - 300, rejections.append)
    assert (job.id, job.user, job.name, job.queue, job.cores) == ("18_9", "ada", "sim", "batch", 4)
    assert [each.cause for each in rejections] == ["accounting lacks the start of job 5"]


def test_accounting_confirms_what_the_controller_has_forgotten():
    rows = "7|7|FAILED|wn[01-02]|1798900980|0:0|\n8|8|FAILED|wn010|1798900980|0:0|\n"
    control = control_of(answering(squeue="", sacct=rows))
    assert control.confirmed("wn01", ["7", "8", "9", "7"]) == ["7"]


def test_a_dead_slurmdbd_matters_only_if_the_controller_knows_no_victim():
    known = answering(squeue="7|7|FAILED|wn01|1798900980|batch|||\n", sacct=DEAD)
    assert control_of(known).confirmed("wn01", ["7", "8"]) == ["7"]
    with pytest.raises(SchedulerError):
        control_of(answering(squeue="", sacct=DEAD)).confirmed("wn01", ["7", "8"])
