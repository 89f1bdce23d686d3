"""A PATH on which no scheduler of this machine can be found, so that no test drains a real node."""

import os
import re
from pathlib import Path

SCHEDULER_COMMAND = re.compile(
    r"pbs\w*|q(stat|mgr|sub|del|conf|mod|host|acct|rstat|quota|select)|showres|diagnose|mdiag|showq"
    r"|s(acct|acctmgr|control|queue|info|batch|run|cancel|share|prio)|condor_\w+"
    r"|b(admin|hosts|mgroup|jobs|queues|hist|acct|rsvs|sub|kill|users|params)|ls(id|hosts|load)"
    r"|ll(q|status|ctl|class|summary|submit|cancel|qres)|arc(ctl|sub|stat)"
)


def without_scheduler_commands(path, scratch):
    """`path`, with each folder that holds such a command replaced by links to its other files."""
    folders = []
    for folder in dict.fromkeys(Path(entry).resolve() for entry in path.split(os.pathsep)):
        files = list(folder.glob("*"))
        harmless = [file for file in files if not SCHEDULER_COMMAND.fullmatch(file.name)]
        if len(harmless) < len(files):
            folder = scratch / str(len(folders))
            folder.mkdir()
            for file in harmless:
                (folder / file.name).symlink_to(file)
        folders.append(str(folder))
    return os.pathsep.join(folders)
