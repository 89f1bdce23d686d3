"""The standard of proof: when a case is enough to convict."""

from math import log

from msgspec import Struct

from batchguard_detection import odds
from batchguard_detection.cases import Case
from batchguard_detection.runs import DIED, HUNG, IDLE, QUICK
from batchguard_detection.settings import Settings

THRESHOLDS = {"low": 12.5, "normal": 9.7, "high": 7.5}  # log odds
# What is asked on top, of weaker signs and of cases that have more ways to arise by chance.
EXTRA = {DIED: 0.0, HUNG: 2.0, IDLE: 2.5, QUICK: 2.5}
EXTRA_LATE = 3.0
EXTRA_FLAKY = 3.0
EXTRA_ONE_ACCOUNT = 3.0
EXTRA_RACK = 2.0  # the work fails on several other nodes too
RELAPSE = 3.0
ENOUGH_PEERS = 6
EACH_MISSING_PEER = 0.6
SLOW_PACE = 300  # jobs a day
SLOW_PEERS = 20  # nodes that run about so many, to go by until the pace is known
SUSPECT_VICTIMS = 12


class Finding(Struct):
    case: Case
    margin: float  # of the score over what is asked of this case
    margin_unaided: float
    proven: bool

    @property
    def is_hopeless(self) -> bool:
        """Whether the work is to blame as far as can be seen, with no witness to wait for."""
        case = self.case
        if case.sufferers > len(case.witness_nodes) + len(case.awaited):
            return self.margin_unaided < -4
        unheard = case.awaited and not (case.witnesses or case.clean or self.blames_the_work)
        return self.margin_unaided < -9 and not unheard

    @property
    def blames_the_work(self) -> bool:
        return self.case.sufferers >= max(8, 4 * len(self.case.witness_nodes))

    @property
    def lacks_only_witnesses(self) -> bool:
        return self.margin_unaided >= 0 and self.case.sufferers <= len(self.case.witness_nodes)

    def is_suspicious(self, now: int) -> bool:
        """Strong evidence, for which witnesses have had their time to come and have not."""
        case = self.case
        return (
            self.margin_unaided >= 0
            and not (case.sufferers or case.witnesses or case.awaited)
            and len(case.victims) >= SUSPECT_VICTIMS
            and len({run.user for run in case.victims}) > 1
            and now - case.victims[0].start > case.gauge.horizon + 30
        )


class Standard:
    def __init__(self, settings: Settings, peers: int, pace: float, on_probation: bool) -> None:
        self.peers = peers
        # Few peers can give only so much evidence, and also few chances to be wrong.
        allowance = max(0, ENOUGH_PEERS - peers) * EACH_MISSING_PEER + RELAPSE * on_probation
        self.threshold = THRESHOLDS[settings.sensitivity] - allowance
        self.min_victims = max(2, settings.min_victims - on_probation)
        self.min_witnesses = max(1, min(settings.min_witnesses, peers))
        # The more jobs a cluster runs, the longer the runs of bad luck that it sees.
        self.luck = log(max(1, pace / SLOW_PACE, peers / SLOW_PEERS))

    def judge(self, case: Case, one_account: bool) -> Finding:
        flaky = case.share == odds.FLAKY
        asked = self.threshold + EXTRA[case.gauge.symptom]
        asked += EXTRA_FLAKY * flaky + EXTRA_ONE_ACCOUNT * one_account
        asked += EXTRA_RACK * (case.sufferers > 2)
        if case.gauge.symptom == DIED and case.gauge.late:
            asked += EXTRA_LATE * (1 + flaky)
        witnesses, users = len(case.witness_nodes), case.parties
        # One odd job of a broken submission must not pass for proof, nor must the witnesses of
        # a chance failure speak for a broken submission that followed it.
        enough_witnesses = witnesses >= max(self.min_witnesses, min(self.peers, 3 - users))
        witnessed = case.vouched >= self.min_victims - 1 or (
            users > 2 and witnesses > 1 and case.vouched > 1
        )
        if flaky:
            witnessed = case.vouched > self.min_victims
        proven = (
            enough_witnesses
            and witnessed
            and case.score >= asked
            and case.against_chance >= asked + self.luck
        )
        return Finding(case, case.score - asked, case.score_unaided - asked, proven)
