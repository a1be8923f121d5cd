"""`horovodrun`, which translates its flags and becomes `ringfuse run`."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import sys
from typing import NoReturn

import ringfuse
from ringfuse.__main__ import main as run_ringfuse
from ringfuse.common import util
from ringfuse_horovod.horovod import __version__

_NO_TUNING = "ringfuse has no cycle, cache or autotuner, and chooses its algorithms itself"
_NO_LOG = "ringfuse has no log levels"
# By flag: the number of its values, and why it has no meaning here.
_IGNORED = {
    **dict.fromkeys(
        ("--cycle-time-ms", "--cache-capacity", "--num-nccl-streams", "--thread-affinity"), (1, _NO_TUNING)
    ),
    **{
        f"--autotune-{name}": (1, _NO_TUNING)
        for name in (
            "log-file",
            "warmup-samples",
            "steps-per-sample",
            "bayes-opt-max-samples",
            "gaussian-process-noise",
        )
    },
    **{
        f"--{prefix}{name}": (0, _NO_TUNING)
        for name in ("autotune", "hierarchical-allreduce", "hierarchical-allgather", "torus-allreduce")
        for prefix in ("", "no-")
    },
    **dict.fromkeys(
        ("--log-with-timestamp", "--log-without-timestamp", "--log-hide-timestamp", "--no-log-hide-timestamp"),
        (0, _NO_LOG),
    ),
    "--log-level": (1, _NO_LOG),
    "--gloo": (0, "ringfuse uses MPI, in elastic mode too"),
    "--gloo-timeout-seconds": (1, "ringfuse uses MPI. See --stall-check-shutdown-time-seconds"),
    "--disable-cache": (0, "ringfuse caches no checks of the hosts"),
}
_REFUSED = {
    "--config-file": "Give its settings as flags",
    "--jsrun": "Start the script with jsrun itself",
}
# By flag: the type of its value, and the variable that it sets.
_VALUE_VARIABLES = {
    "--timeline-filename": (str, "HOROVOD_TIMELINE"),
    "--stall-check-warning-time-seconds": (int, "HOROVOD_STALL_CHECK_TIME_SECONDS"),
    "--stall-check-shutdown-time-seconds": (int, "HOROVOD_STALL_SHUTDOWN_TIME_SECONDS"),
}
# By variable: the flags that turn it on and off.
_SWITCH_VARIABLES = {
    "HOROVOD_TIMELINE_MARK_CYCLES": ("--timeline-mark-cycles", "--no-timeline-mark-cycles"),
    "HOROVOD_STALL_CHECK_DISABLE": ("--no-stall-check", "--stall-check"),
    "HOROVOD_MPI_THREADS_DISABLE": ("--mpi-threads-disable", "--no-mpi-threads-disable"),
}
# By the flag of `ringfuse run`: Horovod's names for it.
_RENAMED = {
    "-np": ("-np", "--num-proc"),
    "--min-np": ("--min-np", "--min-num-proc"),
    "--max-np": ("--max-np", "--max-num-proc"),
    "-H": ("-H", "--hosts"),
    "--hostfile": ("-hostfile", "--hostfile"),
    "--host-discovery-script": ("--host-discovery-script",),
    "--slots-per-host": ("--slots-per-host", "--slots"),
    "--start-timeout": ("--start-timeout",),
    "--wait-for-hosts": ("--elastic-timeout",),
    "--max-restarts": ("--reset-limit",),
    "--commit-dir": ("--commit-dir",),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"ringfuse: error: {message}. See horovodrun --help\n")


def _make_parser() -> _Parser:
    parser = _Parser("horovodrun", description="Starts a job through `ringfuse run`; see its --help.")
    add = parser.add_argument
    add("-v", "--version", action="version", version=__version__)
    add("-cb", "--check-build", action="store_true", help="say what this ringfuse supports")
    for flag, names in _RENAMED.items():
        add(*names, dest=flag, metavar="VALUE", help=f"as {flag} of ringfuse run")
    add("--blacklist-cooldown-range", nargs=2, metavar=("MIN", "MAX"), help="MIN is --host-cooldown of ringfuse run")
    add("-p", "--ssh-port", type=int)
    add("-i", "--ssh-identity-file")
    add("--network-interface", "--network-interfaces", action="append", default=[], help="for MPI's and NCCL's TCP")
    add("--tcp", action="store_true", help="use no InfiniBand")
    add("--mpi", action="store_true", help="always so")
    add("--mpi-args", default="", help="options for mpirun")
    add("--binding-args", default="", help="the same")
    add("--output-filename", help="a folder for each rank's output")
    add("-prefix-timestamp", "--prefix-output-with-timestamp", action="store_true")
    add("--verbose", action="store_true", help="print the command that is run")
    add("--fusion-threshold-mb", type=float, help="sets HOROVOD_FUSION_THRESHOLD")
    for flag, (kind, variable) in _VALUE_VARIABLES.items():
        add(flag, dest=variable, type=kind, metavar="VALUE", help=f"sets {variable}")
    for variable, (on, off) in _SWITCH_VARIABLES.items():
        add(on, dest=variable, action="store_const", const="1", help=f"sets {variable}")
        add(off, dest=variable, action="store_const", const="0", help=argparse.SUPPRESS)
    for flag, count in {
        **{flag: count for flag, (count, _) in _IGNORED.items()},
        "--config-file": 1,
        "--jsrun": 0,
    }.items():
        add(flag, dest=flag, action="store" if count else "store_true", help=argparse.SUPPRESS)
    add("command", nargs=argparse.REMAINDER)
    return parser


def _describe_build() -> str:
    sections = {
        "Frameworks": {"PyTorch": util.extension_available("torch"), "Keras": util.extension_available("keras")},
        "Controllers": {"MPI": True, "Gloo": False},
        "Tensor Operations": {"NCCL": bool(util.nccl_built()), "MPI": True, "Gloo": False},
    }
    lines = [f"ringfuse {ringfuse.__version__} on {ringfuse.mpi_version()}, in place of Horovod v{__version__}:"]
    for title, entries in sections.items():
        lines += ["", f"Available {title}:", *(f"    [{'X' if has else ' '}] {name}" for name, has in entries.items())]
    return "\n".join(lines)


def _variables(given: argparse.Namespace) -> dict[str, str]:
    variables = {
        name: str(value) for name, value in vars(given).items() if name.startswith("HOROVOD_") and value is not None
    }
    if given.fusion_threshold_mb is not None:
        variables["HOROVOD_FUSION_THRESHOLD"] = str(int(given.fusion_threshold_mb * 2**20))
    if interfaces := ",".join(given.network_interface):
        for name in ("NCCL_SOCKET_IFNAME", "OMPI_MCA_btl_tcp_if_include", "OMPI_MCA_oob_tcp_if_include"):
            variables[name] = interfaces
    if given.tcp:
        variables |= {"NCCL_IB_DISABLE": "1", "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader,tcp"}
    ssh = [f"{flag} {value}" for flag, value in (("-p", given.ssh_port), ("-i", given.ssh_identity_file)) if value]
    for name in ("OMPI_MCA_plm_rsh_args", "PRTE_MCA_plm_ssh_args", "HYDRA_LAUNCHER_EXTRA_ARGS") if ssh else ():
        variables[name] = " ".join(ssh)
    return variables


def _launcher(given: argparse.Namespace) -> str:
    """As Horovod's, it runs as root too, and marks each line of output with its rank."""
    if ringfuse.mpi_version().startswith("Open MPI"):
        words = ["--allow-run-as-root", "--tag-output"]
        words += ["--timestamp-output"] if given.prefix_output_with_timestamp else []
        words += ["--output-filename", given.output_filename] if given.output_filename else []
    else:
        words = [
            "-prepend-rank",
            *(["-outfile-pattern", f"{given.output_filename}.%r"] if given.output_filename else []),
        ]
    return " ".join(filter(None, ["mpirun", shlex.join(words), given.binding_args, given.mpi_args]))


def _run_flags(given: argparse.Namespace) -> dict[str, str]:
    flags = {flag: vars(given)[flag] for flag in _RENAMED if vars(given)[flag] is not None}
    defaults = {"--launcher": _launcher(given), "--start-timeout": os.environ.get("HOROVOD_START_TIMEOUT")}
    if "--host-discovery-script" in flags or "--min-np" in flags:
        os.environ["HOROVOD_ELASTIC"] = "1"
        defaults["--wait-for-hosts"] = os.environ.get("HOROVOD_ELASTIC_TIMEOUT", "600")
        defaults["--host-cooldown"] = given.blacklist_cooldown_range and given.blacklist_cooldown_range[0]
        if flags.keys() & {"-H", "--hostfile"}:
            defaults["--max-np"] = "100000"  # An elastic job takes all slots.
    else:
        defaults["--max-restarts"] = "0"  # Only an elastic script is known to resume.
    if "SLURM_JOB_ID" in os.environ and not flags.keys() & {"-H", "--hostfile", "--host-discovery-script"}:
        defaults["-H"] = f"localhost:{flags['-np']}"  # Horovod takes no notice of an allocation.
    return {flag: value for flag, value in defaults.items() if value} | flags


def run_commandline() -> None:
    parser = _make_parser()
    given = parser.parse_args()
    if given.check_build:
        print(_describe_build())
        return
    for flag, remedy in _REFUSED.items():
        if vars(given)[flag]:
            parser.error(f"ringfuse's horovodrun has no {flag}. {remedy}")
    command = given.command[1:] if given.command[:1] == ["--"] else given.command
    if vars(given)["-np"] is None or not command:
        parser.error(
            "the number of ranks or the command is missing. Give both, as in: horovodrun -np 4 python train.py"
        )
    for flag, (_, reason) in _IGNORED.items():
        if vars(given)[flag]:
            print(f"ringfuse: warning: {flag} has no effect: {reason}", file=sys.stderr)
    if re.match(r"\w+=", command[0]):
        command.insert(0, "env")  # Horovod gives the command to a shell.
    os.environ.update(_variables(given))
    sys.argv = ["ringfuse", "run", *(word for pair in _run_flags(given).items() for word in pair), "--", *command]
    if given.verbose:
        print(shlex.join(sys.argv), file=sys.stderr)
    run_ringfuse()


if __name__ == "__main__":
    run_commandline()
