"""Makes .venv from a lock file, and sees to it that there is a nats-server.

Needs Python alone, and no root. What Debian or Ubuntu leaves out of a minimal system (pip,
certificates, nats-server) is unpacked from the distribution's own packages into .tools.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
TOOLS = ROOT / ".tools"
PYTHON = VENV / "bin/python"
OLDEST = (3, 11)
SYSTEM_CERTIFICATES = Path("/etc/ssl/certs/ca-certificates.crt")
GET_NATS = "get it from https://nats.io/download (macOS: brew install nats-server), onto PATH"
# Debian's pip, from its wheel. It has no certificates, and cannot start without a file of them.
BORROWED_PIP = """
import runpy, sys
sys.path.insert(0, sys.argv.pop(1))
from pip._vendor import certifi
bundle = sys.argv.pop(1)
certifi.where = lambda: bundle
runpy.run_module("pip", run_name="__main__")
"""


def say(text):
    print(text, file=sys.stderr, flush=True)


def succeeds(*argv, **how):
    return not subprocess.run(argv, capture_output=True, check=False, **how).returncode


def unpacked(package, advice):
    """The folder that holds the files of one of the distribution's packages."""
    folder, apt = TOOLS / package, TOOLS / "apt"
    if folder.exists():
        return folder
    if not (shutil.which("apt-get") and shutil.which("dpkg")):
        sys.exit(f"{package} is missing: {advice}")
    say(f"Fetching the package {package} into .tools")
    (apt / "lists/partial").mkdir(parents=True, exist_ok=True)
    # The machine's package lists may be absent or stale, and only root can renew them.
    own = ["apt-get", "-o", f"Dir::State::Lists={apt}/lists", "-o", f"Dir::Cache={apt}"]
    for command in (["apt-get"], own):
        if succeeds(*command, "download", package, cwd=apt):
            break
    else:
        succeeds(*own, "update")  # one broken source need not matter
        if not succeeds(*own, "download", package, cwd=apt):
            sys.exit(f"{package} is missing, and apt-get cannot download it: {advice}")
    archive = max(apt.glob(f"{package}_*.deb"))
    subprocess.run(["dpkg", "-x", archive, apt / package], check=True)
    archive.unlink()
    return (apt / package).rename(folder)


def provide_pip():
    if succeeds(PYTHON, "-m", "pip", "--version") or succeeds(PYTHON, "-m", "ensurepip"):
        return
    folder = unpacked("python3-pip-whl", "install your Python's venv and pip packages")
    borrowed = [PYTHON, "-c", BORROWED_PIP, next(folder.rglob("pip-*.whl")), certificates()]
    pip_install(borrowed, "--ignore-installed", "-c", "requirements-dev.txt", "pip")


def certificates():
    if SYSTEM_CERTIFICATES.exists():
        return SYSTEM_CERTIFICATES
    folder = unpacked("ca-certificates", "apt install ca-certificates")
    bundle = TOOLS / "certificates.pem"
    authorities = folder.glob("usr/share/ca-certificates/*/*.crt")
    bundle.write_bytes(b"\n".join(path.read_bytes() for path in authorities))
    return bundle


def pip_install(pip, *what):
    command = [*pip, "install", "--quiet", "--disable-pip-version-check", *what]
    if subprocess.run(command, cwd=ROOT, check=False).returncode:
        sys.exit("pip could not install the Python packages: see above")


def install(lock):
    if not (PYTHON.exists() and succeeds(PYTHON, "-c", "")):
        venv.create(VENV, symlinks=True, clear=True)
    stamp = VENV / f"{lock.stem}.installed"
    inputs = lock.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)
    digest = hashlib.sha256(inputs).hexdigest()
    if stamp.exists() and stamp.read_text() == digest:
        return
    say(f"Installing {lock.name} into .venv")
    provide_pip()
    pip_install([PYTHON, "-m", "pip"], "-r", lock.name, "-e", ".")
    stamp.write_text(digest)


def provide_broker():
    link = VENV / "bin/nats-server"
    installed = any(map(shutil.which, ["nats-server", "/usr/sbin/nats-server", link]))
    if not (installed or os.environ.get("BATCHGUARD_NATS_SERVER")):
        link.unlink(missing_ok=True)
        link.symlink_to(next(unpacked("nats-server", GET_NATS).glob("usr/*bin/nats-server")))


if __name__ == "__main__":
    if sys.version_info < OLDEST:
        sys.exit("batchguard needs Python 3.11 or later: name one with make PYTHON=python3.11")
    install(ROOT / sys.argv[1])
    provide_broker()
