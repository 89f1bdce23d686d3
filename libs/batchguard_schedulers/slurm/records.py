from batchguard_schedulers.slurm.jobcomp import JobcompReader
from batchguard_schedulers.slurm.sacct import SacctReader

READERS = (JobcompReader, SacctReader)
