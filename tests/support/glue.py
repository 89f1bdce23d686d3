"""The files that the GLUE provider reads, and what it prints."""

from io import BytesIO

from ldif import LDIFParser

VOS = ("atlas", "cms", "grid")
_CLASSES = ["GlueCETop", "GlueCE", "GlueCEInfo", "GlueCEState", "GlueCEPolicy"]
_OF_VIEW = [
    "StateRunningJobs", "StateWaitingJobs", "StateTotalJobs", "StateFreeJobSlots",
    "StateWorstResponseTime", "StateEstimatedResponseTime",
]  # fmt: skip
_OF_ELEMENT = [
    *_OF_VIEW, "StateStatus", "StateFreeCPUs", "InfoLRMSType", "InfoLRMSVersion", "InfoTotalCPUs",
    "PolicyAssignedJobSlots", "PolicyMaxRunningJobs", "PolicyMaxTotalJobs", "PolicyMaxCPUTime",
    "PolicyMaxWallClockTime",
]  # fmt: skip


def _placeholders(names):
    """A BDII lets a plugin change only the attributes that the static entry has."""
    return "".join(f"GlueCE{name}: 444444\n" for name in names)


def provider_files(folder, queues, settings=""):
    """Writes a static LDIF that an LDAP server accepts. Returns the config that names it."""
    entries = []
    for queue in queues:
        element = f"ce.example.org:2119/jobmanager-lrms-{queue}"
        dn = f"GlueCEUniqueID={element},mds-vo-name=resource,o=grid"
        classes = "".join(f"objectClass: {name}\n" for name in _CLASSES)
        entries.append(
            f"dn: {dn}\n{classes}GlueCEUniqueID: {element}\n{_placeholders(_OF_ELEMENT)}"
        )
        entries += [
            f"dn: GlueVOViewLocalID={vo},{dn}\nobjectClass: GlueVOView\nGlueVOViewLocalID: {vo}\n"
            + _placeholders(_OF_VIEW)
            for vo in VOS
        ]
    (folder / "static.ldif").write_text("".join(f"{entry}\n" for entry in entries))
    config = folder / "glue.conf"
    config.write_text(f"ldif_file={folder / 'static.ldif'}\nvos={' '.join(VOS)}\n{settings}\n")
    return config


def by_queue_and_vo(ldif):
    """Each entry's dynamic attributes, without `GlueCE` before their names."""
    entries = {}
    for dn, entry in LDIFParser(BytesIO(ldif)).parse():
        queue = dn.partition("jobmanager-lrms-")[2].partition(",")[0]
        vo = dn.partition("GlueVOViewLocalID=")[2].partition(",")[0] or None
        entries[queue, vo] = {
            key.removeprefix("GlueCE"): int(values[0]) if values[0].isdigit() else values[0]
            for key, values in entry.items()
            if key.startswith(("GlueCEInfo", "GlueCEState", "GlueCEPolicy"))
        }
    return entries
