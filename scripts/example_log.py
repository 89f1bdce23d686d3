"""Prints examples/torque.log: twelve simulated nodes, of which wn0007 turns into a black hole."""

import random
import sys

from batchguard_simulation.cluster import simulate
from batchguard_simulation.formats import torque
from batchguard_simulation.model import HOUR, Batch, Fault, Scenario, Site

site = Site(slots=(2,) * 12, users=1, load=0.001, runtime=600, broken_share=0)
names = {"user01": "reco", "user02": "align", "user03": "sim"}
work = [Batch(user, name, 1000, 600, 0.3) for user, name in names.items()]
fault = Fault(frozenset([6]), start=2700, end=HOUR, after=(2, 19))
scenario = Scenario(site, hours=1, faults=[fault], extra=work)
sys.stdout.writelines(torque.log(simulate(scenario, random.Random(1))))
