"""What LoadLeveler's commands print, after IBM's manual: it cannot be installed."""

from batchguard_simulation.formats.loadleveler import date, lines

NOON = 1_780_056_000


def step(number, changes=None):
    """A running serial step as `llq -l` prints it. A field changed to None is left out."""
    fields = {
        "Job Step Id": f"head.{number}.0",
        "Job Name": "fit",
        "Step Name": 0,
        "Owner": "ann",
        "Queue Date": date(NOON),
        "Status": "Running",
        "Dispatch Time": date(NOON + 10),
        "Completion Date": "",
        "Completion Code": "",
        "Initial Working Dir": "/home/ann",
        "Requirements": "",
        "Step Type": "Serial",
        "Allocated Host": "wn1",
        "Class": "long",
        "Wall Clk Hard Limit": "02:00:00 (7200 seconds)",
        "Wall Clk Soft Limit": "undefined",
        "Account": "",
        "Unix Group": "atlas",
        "Step Cpus": 0,
    } | (changes or {})
    shown = [(field, value) for field, value in fields.items() if value is not None]
    return f"===== Job Step head.{number}.0 =====\n{lines(*shown)}"


def node_section(hosts, tasks, master=False):
    allocated = f"\n{'+':>20} ".join(f"{host}::en0(-1,MPI,IP,0M)" for host in hosts)
    launcher = "   Master Task\n   -----------\n\n      Num Task Inst: 1\n\n" if master else ""
    return (
        f"{'-' * 80}\nNode\n----\n\n   Node minimum    : {len(hosts)}\n"
        f"   Allocated Hosts : {allocated}\n\n{launcher}"
        f"   Task\n   ----\n\n      Num Task Inst: {tasks}\n"
    )


def listing(*steps):
    counts = "0 waiting, 0 pending, 0 running, 0 held, 0 preempted"
    return f"{''.join(steps)}\n{len(steps)} job step(s) in queue, {counts}\n"


def machine(name, state="Running", running=0, **changes):
    fields = {
        "Name": name,
        "Machine": name,
        "Max_Starters": 8,
        "Memory": "2048 mb",
        "ConsumableResources": "",
        "Cpus": 16,
        "ConfiguredClasses": "long(8) short(2)",
        "DrainingClasses": "",
        "DrainedClasses": "",
        "StartdAvail": int(state != "Down"),
        "State": state,
        "Running Tasks": running,
    } | changes
    return "=" * 79 + "\n" + "".join(f"{key:<20}= {value}\n" for key, value in fields.items())


def job_class(name, **changes):
    fields = {
        "Name": name,
        "Priority": 30,
        "Exclude_Users": "",
        "Include_Users": "",
        "Maxjobs": -1,
        "Wall_clock_limit": "2+00:00:00, 1+00:00:00 (172800 seconds, 86400 seconds)",
        "Default_wall_clock_limit": "02:00:00, 02:00:00 (7200 seconds, 7200 seconds)",
        "Job_cpu_limit": "undefined, undefined",
        "Cpu_limit": "undefined, undefined",
        "Free_slots": 15,
        "Maximum_slots": 16,
    } | changes
    return f"=============== Class {name} ===============\n{lines(*fields.items())}"


def answers(steps=(), machines=None, classes=None):
    """By command line, for `scripted_site`."""
    machines = machines or [machine("wn1", running=1), machine("wn2", "Drained")]
    nothing = "llq: There is currently no job status to report.\n"
    return {
        "llq -l -x": listing(*steps) if steps else nothing,
        "llstatus": f"Total Machines  {len(machines)} machines  0 jobs  0 running tasks\n",
        "llstatus -l": "".join(machines),
        "llstatus -v": "llstatus 5.1.0.19 rrut2s019a 2014/06/05 RHEL 6 220\n",
        "llclass -l": "".join(classes or [job_class("long"), job_class("short")]),
    }
