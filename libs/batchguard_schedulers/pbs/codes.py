"""What an exit status means. Below -7 the two families give the same numbers other meanings."""

from batchguard_events.jobs import Outcome

TERMINATED = 271  # 256 + SIGTERM: qdel, or a limit that the scheduler enforced

_BOTH: dict[int, Outcome] = {
    -1: "node-failed",  # could not be started, before its files were staged
    -2: "node-failed",  # or after
    -3: "node-failed",  # and is to be tried again
    -4: "node-failed",  # the MOM restarted
    -5: "node-failed",  # the same, with a checkpoint
    -6: "node-failed",  # the same, with a checkpoint that can migrate
    -7: "failed",  # could not restart from its checkpoint
    # Only PBS Pro has the rest, so they are clear even where the family is not.
    -15: "requeued",  # to restart from a checkpoint
    -16: "node-failed",  # a hook on the node refused it; to be tried again
    -17: "failed",  # a hook refused it for good
    -18: "requeued",  # by a hook
    -19: "cancelled",  # by a hook
    -20: "node-failed",  # the server lost the first node
    -21: "node-failed",  # unsafe permissions in the node's PBS directory
    -22: "node-failed",  # a hook on the node crashed or timed out
    -23: "failed",  # no Kerberos credentials
    -24: "limit",  # cores, in a burst
    -25: "limit",  # cores, on average
    -26: "limit",  # virtual memory
    -27: "limit",  # memory
    -28: "limit",  # CPU time
    -29: "limit",  # wall time
    -30: "node-failed",  # a node did not join the job
    -31: "limit",  # huge pages
}
TORQUE: dict[int, Outcome] = _BOTH | {
    -8: "failed",  # the user's command could not be executed
    -9: "failed",  # its output files could not be opened
    -10: "limit",  # memory
    -11: "limit",  # wall time
    -12: "limit",  # CPU time
    -13: "node-failed",  # its cgroups could not be made
    -14: "node-failed",  # the prologue failed
}
PRO: dict[int, Outcome] = _BOTH | {
    -10: "failed",  # invalid user or group
    -11: "requeued",  # qrerun, or preemption
    -12: "requeued",  # checkpointed and killed
    -13: "failed",  # bad password
    -14: "node-failed",  # the first node lost one of the others
}
