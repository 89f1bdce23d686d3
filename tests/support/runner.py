"""A scheduler that answers from a script, for commands that cannot run here."""

from batchguard_schedulers.site import Answer, SchedulerError, Site


class Scripted:
    """Answers a command with the entry whose key is the longest start of its command line."""

    def __init__(self, answers):
        self.answers = answers
        self.calls = []

    def __call__(self, argv, env):
        self.calls.append(list(argv))
        line = " ".join(argv)
        keys = [key for key in self.answers if line.startswith(key)]
        if not keys:
            raise SchedulerError(f"cannot run {line}")
        answer = self.answers[max(keys, key=len)]
        return Answer(0, answer) if isinstance(answer, str) else answer


def scripted_site(scheduler, answers, **settings):
    return Site(scheduler=scheduler, runner=Scripted(answers), **settings)
