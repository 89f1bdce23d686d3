"""`batchguard explain`."""

from pathlib import Path

import click

from batchguard import options
from batchguard.operating import history_of, local, operate
from batchguard.terminal import json_lines, table
from batchguard_events.actions import NodeAction, Switch
from batchguard_events.errors import BatchguardError
from batchguard_events.text import printable
from batchguard_events.verdicts import NodeVerdict, Sample
from batchguard_runtime.bus import Bus
from batchguard_runtime.config import load
from batchguard_runtime.layout import ACTIONS
from batchguard_schedulers.hostlist import fold

Step = NodeVerdict | NodeAction | Switch


@click.command()
@click.argument("node", required=False)
@options.operating
def explain(node: str | None, config: Path | None, cluster: str | None, json: bool) -> None:
    """Show the evidence against a node and its history, or else the whole audit trail."""

    async def work(bus: Bus, names: list[str]) -> list[Step]:
        steps: list[Step] = []
        for name in names:
            if node is None:
                steps += [event async for event in bus.history(ACTIONS, name)]
            else:
                steps += await history_of(bus, name, node)
        return steps

    steps = operate(load(config), cluster, work)
    if node is not None and not steps:
        raise BatchguardError(f"there is no verdict or action on a node named {node}")
    if json:
        json_lines(steps)
        return
    verdicts = (step for step in steps if isinstance(step, NodeVerdict))
    for verdict in {(each.cluster, each.node): each for each in verdicts}.values():
        _show(verdict)
    table(["TIME", "CLUSTER", "NODE", "EVENT", "BY", "REASON"], map(_row, steps))


def _show(verdict: NodeVerdict) -> None:
    evidence = verdict.evidence
    click.secho(printable(verdict.reason), bold=True)
    print()
    for label, value in {
        "Verdict": f"{verdict.state} ({verdict.kind}), score {evidence.score:.1f}",
        "Incident": verdict.incident,
        "Onset": local(evidence.onset),
        "Victims": f"{evidence.victims} of {evidence.jobs} jobs: {', '.join(evidence.job_ids)}",
        "Users": ", ".join(evidence.users),
        "Witnesses": f"{evidence.witnesses} {fold(evidence.witness_nodes)}".strip(),
    }.items():
        print(f"{label:10} {printable(value)}")
    print()
    if evidence.samples:
        samples = sorted(evidence.samples, key=lambda each: (each.node != verdict.node, each.start))
        table(["JOB", "NODE", "USER", "START", "SECONDS", "FATE"], map(_sample, samples))
        print()


def _sample(job: Sample) -> list[object]:
    seconds = round((job.end - job.start).total_seconds()) if job.end else None
    fate = "harmed" if job.harmed else "ended well" if job.end else "still running"
    return [job.id, job.node, job.user, local(job.start), seconds, fate]


def _row(step: Step) -> list[str | None]:
    match step:
        case NodeVerdict():
            cells = [step.node, step.state, None]
        case NodeAction():
            cause = f" ({step.cause})" if step.cause else ""
            cells = [step.node, f"{step.action} {step.result}{cause}", step.by or None]
        case Switch():
            cells = [None, "pause" if step.paused else "resume", step.by]
    held = isinstance(step, NodeAction) and "; ".join(step.reservations)
    reason = f"{step.reason} (reservations: {held})" if held else step.reason
    return [local(step.at), step.cluster, *cells, reason]
