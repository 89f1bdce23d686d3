"""Running LoadLeveler's commands so that their output has one form."""

from batchguard_schedulers.site import SchedulerError, Site

# From 5.1 on, llstatus sums up by cluster unless told to list machines.
ENVIRONMENT = {"LC_ALL": "C", "LOADL_STATUS_LEVEL": "machine"}


def ask(site: Site, *argv: str) -> str:
    return site.output(*argv, env=ENVIRONMENT)


def llq(site: Site, *arguments: str) -> str:
    """What llq prints; nothing only if it says that there is no such step."""
    answer = site.run("llq", *arguments, env=ENVIRONMENT)
    if "currently no job status to report" in answer.stderr + answer.stdout.lstrip()[:60]:
        return ""
    if answer.status or not answer.stdout.strip() or answer.stdout.startswith("llq:"):
        raise SchedulerError(f"llq exited with {answer.status}: {answer.complaint or 'no output'}")
    return answer.stdout


def cut_off(command: str) -> SchedulerError:
    return SchedulerError(f"the output of {command} is cut off, or not LoadLeveler's")
