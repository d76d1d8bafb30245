"""Facts about the machine. Each list can be narrowed to the rows that hold some text, in any letter case."""

import asyncio
import os
import shutil
import socket
import time
from contextlib import suppress

import psutil
from msgspec import Struct

from meles.core.errors import MelesError
from meles.core.places import Places
from meles.core.text import one_line, well_formed
from meles.system import systemd
from meles.system.changes import list_changes
from meles.system.commands import run_program
from meles.system.systemd import Service

NEARLY_FULL_PERCENT = 90
HIGH_LOAD_PER_CPU = 2
CPU_SAMPLE_SECONDS = 0.25
DISK_SECONDS = 5
PACKAGE_LIST_SECONDS = 60
PACKAGE_LIST_COMMANDS = [
    ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${binary:Package} ${Version}\n"],
    ["rpm", "--query", "--all", "--queryformat=%{NAME} %{VERSION}-%{RELEASE}\n"],
    ["pacman", "--query"],
    ["nix-store", "--query", "--references", "/run/current-system/sw"],
]


class Memory(Struct):
    total: int
    used: int
    percent: float


class Disk(Struct):
    mount: str
    device: str
    total: int
    used: int
    percent: float
    inodes_percent: float
    read_only: bool
    available: int = 0  # to users other than root, as df gives it


class Health(Struct):
    hostname: str
    uptime: int  # seconds
    cpus: int
    load: list[float]  # over 1, 5 and 15 minutes
    memory: Memory
    swap: Memory
    disks: list[Disk]
    failed_units: list[str] | None  # None without systemd
    warnings: list[str]


class Process(Struct):
    pid: int
    user: str
    status: str
    cpu_percent: float
    memory: int
    command: str


class Port(Struct, frozen=True, order=True):
    port: int
    protocol: str
    address: str
    pid: int  # 0 if this user may not know
    process: str


async def health(places: Places) -> Health:
    report = await resources(places)
    add_failed_units(report, await failed_units(places))
    return report


async def resources(places: Places) -> Health:
    """Return the health without the failed units, so that it need not wait for systemd."""
    ram = psutil.virtual_memory()
    swap = psutil.swap_memory()
    cpus = os.cpu_count() or 1
    load = [round(average, 2) for average in os.getloadavg()]

    warnings = [change.summary for change in list_changes(places) if change.state == "rollback_failed"]
    try:
        mounted = await disks()
    except MelesError as error:
        mounted = []
        warnings.append(str(error))

    report = Health(
        hostname=socket.gethostname(),
        uptime=int(time.time() - psutil.boot_time()),
        cpus=cpus,
        load=load,
        memory=Memory(total=ram.total, used=ram.total - ram.available, percent=ram.percent),
        swap=Memory(total=swap.total, used=swap.used, percent=swap.percent),
        disks=mounted,
        failed_units=None,
        warnings=warnings,
    )
    report.warnings += _warnings_about(report)
    return report


def add_failed_units(report: Health, units: list[str] | None) -> None:
    report.failed_units = units
    report.warnings += [f"{unit} has failed." for unit in units or []]


async def failed_units(places: Places) -> list[str] | None:
    try:
        failed = await systemd.list_units(places.own_env, "--state=failed")
    except MelesError:
        return None
    return [service.unit for service in failed]


def _warnings_about(report: Health) -> list[str]:
    usages = [("Memory", report.memory.percent), ("Swap", report.swap.percent)]
    for disk in report.disks:
        if not disk.read_only:
            usages.append((f"The disk at {disk.mount}", disk.percent))
            usages.append((f"The inode table of {disk.mount}", disk.inodes_percent))

    warnings = []
    for name, percent in usages:
        if percent >= NEARLY_FULL_PERCENT:
            warnings.append(f"{name} is {percent:.0f}% full.")
    five_minute_load = report.load[1]
    if five_minute_load > HIGH_LOAD_PER_CPU * report.cpus:
        warnings.append(f"The load is {five_minute_load} on {report.cpus} CPUs.")
    return warnings


async def services(places: Places, match: str = "", user: bool = False) -> list[Service]:
    """Return the services that systemd has loaded, with the failed ones first and the inactive ones last."""
    found = []
    for service in await systemd.list_units(places.own_env, "--type=service", user=user):
        if _matches(match, f"{service.unit} {service.active} {service.description}"):
            found.append(service)
    return sorted(found, key=lambda service: (service.active != "failed", service.active == "inactive", service.unit))


async def disks(match: str = "") -> list[Disk]:
    try:
        async with asyncio.timeout(DISK_SECONDS):
            mounted = await asyncio.to_thread(_measure_disks)
    except TimeoutError:
        raise MelesError("A disk does not answer. Look for a mount that hangs.") from None
    return [disk for disk in mounted if _matches(match, f"{disk.mount} {disk.device}")]


def _measure_disks() -> list[Disk]:
    devices = {"/": ""}  # In a container, psutil may not list the root.
    for partition in psutil.disk_partitions():
        devices[partition.mountpoint] = partition.device

    found = []
    for mount, device in devices.items():
        with suppress(OSError):
            disk = _measure_disk(mount, device)
            if os.path.isdir(mount):  # A single file can be a mount point too.
                found.append(disk)
    return found


def _measure_disk(mount: str, device: str) -> Disk:
    usage = psutil.disk_usage(mount)
    status = os.statvfs(mount)
    inodes_percent: float = 0
    if status.f_files:  # Some file systems have no fixed number of inodes.
        inodes_percent = round(100 * (1 - status.f_ffree / status.f_files), 1)
    return Disk(
        mount=well_formed(mount),
        device=device,
        total=usage.total,
        used=usage.used,
        available=usage.free,
        percent=usage.percent,
        inodes_percent=inodes_percent,
        read_only=bool(status.f_flag & os.ST_RDONLY),
    )


def processes(match: str = "") -> list[Process]:
    """Return the processes, the busiest first. This blocks while it samples their use of the CPU."""
    list(psutil.process_iter(["cpu_percent"]))  # psutil measures from one reading to the next.
    time.sleep(CPU_SAMPLE_SECONDS)

    found = []
    for process in psutil.process_iter(["username", "status", "cpu_percent", "memory_info", "cmdline", "name"]):
        info = process.info  # A value that this user may not read is None.
        command = info["name"] or ""
        if info["cmdline"]:
            command = " ".join(info["cmdline"])
        if not _matches(match, f"{process.pid} {info['username']} {command}"):
            continue
        found.append(
            Process(
                pid=process.pid,
                user=info["username"] or "",
                status=info["status"],
                cpu_percent=info["cpu_percent"] or 0,
                memory=getattr(info["memory_info"], "rss", 0),
                command=one_line(command, 200),
            )
        )
    return sorted(found, key=lambda process: (-process.cpu_percent, -process.memory))


def ports(match: str = "") -> list[Port]:
    """Return the listening TCP ports and the unconnected UDP ports, in order."""
    try:
        connections = psutil.net_connections("inet")
    except psutil.AccessDenied:
        raise MelesError("Only root may list the ports of this machine.") from None

    found = set()
    for connection in connections:
        is_udp = connection.type == socket.SOCK_DGRAM
        is_listening = connection.status == psutil.CONN_LISTEN or (is_udp and not connection.raddr)
        if not connection.laddr or not is_listening:
            continue
        found.add(
            Port(
                port=connection.laddr.port,
                protocol="udp" if is_udp else "tcp",
                address=connection.laddr.ip,
                pid=connection.pid or 0,
                process=_process_name(connection.pid),
            )
        )
    return sorted(port for port in found if _matches(match, f"{port.port} {port.process}"))


def _process_name(pid: int | None) -> str:
    if not pid:
        return ""
    try:
        return well_formed(psutil.Process(pid).name())
    except psutil.Error:
        return ""


async def packages(places: Places, match: str = "") -> list[str]:
    """Return the installed packages with their versions, from the first package manager that lists any."""
    for argv in PACKAGE_LIST_COMMANDS:
        if not shutil.which(argv[0], path=places.own_env["PATH"]):
            continue
        result = await run_program(argv, places.own_env, timeout=PACKAGE_LIST_SECONDS)
        if result.succeeded and result.output:
            return sorted(package for package in _parse_packages(result.output) if _matches(match, package))
    raise MelesError("None of dpkg, rpm, pacman and Nix lists any packages here.")


def _parse_packages(output: str) -> list[str]:
    found = []
    for line in output.split("\n"):
        # dpkg starts each line with a status, and also lists packages that were removed.
        if not line.startswith(("config-files ", "not-installed ")):
            found.append(line.removeprefix("installed "))
    return found


def _matches(match: str, text: str) -> bool:
    return match.lower() in text.lower()
