"""Three real sshd servers, each on a network namespace of its own, and tests through them.

Usage, as root inside new network, mount and process namespaces: lab.py SHARDQUAKE TEST TEST_BINARY
"""

import contextlib
import errno
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

HOSTS = ["h1", "h2", "h3"]
LAB = Path("/run/lab")
SHARDQUAKE = sys.argv[1]
ETCD = "--target etcd --concurrency 6 --rate 200"


def sh(command):
    return subprocess.run(command, shell=True, check=True, text=True, stdout=subprocess.PIPE).stdout


def eventually(what, holds, seconds=120):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)


def build():
    sh("mount -t tmpfs lab /run && mkdir -p /run/sshd /run/lab/bin && ip link set lo up")
    sh("ip link add hub type bridge && ip addr add 10.9.0.100/24 dev hub && ip link set hub up")
    os.chdir(LAB)
    sh("ssh-keygen -q -t ed25519 -N '' -f key && ssh-keygen -q -t ed25519 -N '' -f host_key")
    config = ""
    for number, host in enumerate(HOSTS, 1):
        sh(f"ip netns add {host} && ip link add {host} type veth peer name eth0 netns {host} && mkdir {host}")
        sh(f"ip link set {host} master hub up && ip -n {host} addr add 10.9.0.{number}/24 dev eth0")
        sh(f"ip -n {host} link set eth0 up && ip -n {host} link set lo up")
        sh(f"ip netns exec {host} nft add table ip owners")
        options = f"AuthorizedKeysFile={LAB}/key.pub StrictModes=no PidFile=none SetEnv=TMPDIR={LAB}/{host}"
        sh(f"ip netns exec {host} /usr/sbin/sshd -f /dev/null -h {LAB}/host_key -o {options.replace(' ', ' -o ')}")
        eventually(f"{host} listens", lambda host=host: ":22 " in sh(f"ip netns exec {host} ss -ltn"))
        config += f"Host {host}\n  HostName 10.9.0.{number}\n"
    Path("config").write_text(f"{config}Host *\n  UserKnownHostsFile {LAB}/known_hosts\n")
    Path("known_hosts").write_text("10.9.0.* " + Path("host_key.pub").read_text())
    # ssh finds its configuration by the user's entry in /etc/passwd, and that is not ours to change.
    Path("bin/ssh").write_text(f'#!/bin/sh\nexec /usr/bin/ssh -F {LAB}/config "$@"\n')
    Path("bin/ssh").chmod(0o755)
    os.environ["PATH"] = f"{LAB}/bin:{os.environ['PATH']}"
    Path("nodes").write_bytes(b"\xef\xbb\xbfh1\r\nh2\r\n\r\n")


def start(flags):
    line = f"{flags} --nodes-file nodes --node h3 --username root --ssh-private-key key --json"
    return subprocess.Popen([SHARDQUAKE, *line.split()], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def ends(code, run):
    stdout, stderr = run.communicate()
    assert run.returncode == code, f"{run.returncode}: {stdout}{stderr}"
    return json.loads(stdout) if stdout else stderr


def rules(host):
    return sh(f"ip netns exec {host} nft list ruleset")


def programs(host):
    names = sh(f"ip netns pids {host} | xargs -I PID cat /proc/PID/comm 2>/dev/null || true").split()
    return [name for name in names if not name.startswith("sshd")]


def is_clean(host):
    return rules(host).split() == ["table", "ip", "owners", "{", "}"] and not programs(host) and not os.listdir(host)


def in_partition():
    run = start(f"{ETCD} --time-limit 20 --nemesis partition")
    eventually("a link is cut", lambda: run.poll() is not None or any("drop" in rules(host) for host in HOSTS))
    assert run.poll() is None and all("etcd" in programs(host) for host in HOSTS)
    return run


def plan(*steps):
    fields = ["at", "lasts", "fault", "variant"]
    Path("plan.json").write_text(json.dumps({"steps": [{**dict(zip(fields, step)), "pick": 1} for step in steps]}))
    return "--plan plan.json"


def etcd_is_valid():
    steps = [(1, 2, "partition", "leader"), (4, 1, "kill", "node"), (6, 1, "pause", "node"), (8, 0.5, "power", "leader")]
    results = ends(0, start(f"{ETCD} {plan(*steps)} --time-limit 12 --out run"))
    assert results["faults"] == {"partition": 1, "kill": 1, "pause": 1, "power": 1}, results
    assert all("etcd" in Path(f"run/nodes/n{number}.log").read_text() for number in (1, 2, 3))
    assert all(map(is_clean, HOSTS))


def stale_reads_are_caught():
    flags = f"--target etcd-serializable --concurrency 24 --rate 500 {plan((1, 4, 'partition', 'halves'))}"
    results = ends(1, start(f"{flags} --time-limit 6 --stop-on-anomaly"))
    assert results["anomalies"][0]["ops"], results


def hosts_clean_up_when_the_controller_is_killed():
    in_partition().kill()
    eventually("every host is clean", lambda: all(map(is_clean, HOSTS)), seconds=10)


def a_lost_host_cleans_up_and_makes_the_run_unknown():
    run = in_partition()
    sh("ip link set h2 down")
    eventually("the lost host is clean", lambda: is_clean("h2"), seconds=10)
    assert "the host h2 was lost" in str(ends(2, run)["doubts"])


def a_files_own_programs_go_with_it():
    flags = f"{with_toy()} {plan((0.5, 1, 'read-only', 'node'))}"
    assert ends(0, start(f"{flags} --time-limit 3"))["faults"] == {"read-only": 1}


def what_is_missing_is_explained_before_anything_starts():
    assert "on h2, /nowhere/etcd is missing" in ends(254, start(f"{ETCD} --set etcd=/nowhere/etcd"))
    Path("known_hosts").write_text("")
    assert "Host key verification failed" in ends(254, start(ETCD))
    eventually("every host is clean", lambda: all(map(is_clean, HOSTS)))


def with_toy(**changes):
    """The toy of `init`, with some of its file's keys replaced."""
    sh(f"{SHARDQUAKE} init own")
    lines = [f"{key} = {value}" for key, value in {"base": '"target.toml"', **changes}.items()]
    Path("own/changed.toml").write_text("\n".join(lines))
    return "--target own/changed.toml --concurrency 3 --rate 100"


SERVE = "python3 {{ here }}/server.py {{ folder }}/settings.json"


def what_set_up_wrote_outlives_a_power_cut():
    once = "if [ -e begun ]; then [ -s kept ] || exit; else echo x > kept; echo x > begun; sync begun; fi"
    toy = with_toy(commands=json.dumps([["sh", "-c", f"{once}; exec {SERVE}"]]))
    run = start(f"{toy} {plan((0.5, 0.3, 'power', 'all'))} --time-limit 2")
    results = json.loads(run.communicate()[0])
    # The toy's data is beside the point.
    assert results["faults"] == {"power": 1} and "crash" not in [found["kind"] for found in results["anomalies"]]


def a_killed_agent_and_a_killed_controller_leave_nothing():
    fault = '{ mark = { start = ["touch", "/run/lab/mark"], heal = ["rm", "/run/lab/mark", "-f", "{{ pid }}"] } }'
    toy = with_toy(commands=json.dumps([["sh", "-c", f"{SERVE}; true"]]), faults=fault)
    steps = {"steps": [{"at": 0, "lasts": 20, "fault": "mark", "variant": "node", "pick": 1, "node": "a"}]}
    Path("plan.json").write_text(json.dumps(steps))
    run = start(f"{toy} --plan plan.json")
    eventually("the fault is in force", Path("mark").exists)
    for pid in sh("ip netns pids h2").split():
        # The fault's command may have ended since it was listed.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if Path(f"/proc/{pid}/comm").read_text() == "shardquake\n":
                os.kill(int(pid), 9)
    run.kill()
    eventually("all is undone", lambda: all(map(is_clean, HOSTS)) and not Path("mark").exists(), seconds=10)


def states_of_servers(host):
    ids = sh(f"ip netns pids {host}").split()
    stats = sh(f"cat /dev/null {' '.join(f'/proc/{id}/stat' for id in ids)} 2>/dev/null || true").splitlines()
    return [stat.split()[2] for stat in stats if "(python3)" in stat]


def a_daemon_is_reached_on_its_host():
    # This succeeds only where the process is, and only if the id is the daemon's.
    is_beside = "grep -q python3 /proc/{{ pid }}/comm && ip address | grep -qw {{ address }}"
    asks = f"{is_beside} && exec 3<>/dev/tcp/{{{{ address }}}}/8000"
    toy = with_toy(commands=json.dumps([["sh", "-c", f"setsid -f {SERVE}"]]), ready=json.dumps(["bash", "-c", asks]))
    steps = plan((0.5, 1, "pause", "all"), (2, 1, "kill", "all"), (4.5, 2, "power", "all"))
    run = start(f"{toy} {steps} --time-limit 9")
    eventually("the daemon is paused", lambda: states_of_servers("h1") == ["T"], seconds=60)
    eventually("the daemon is killed", lambda: not states_of_servers("h1"), seconds=30)
    eventually("the power is cut", lambda: "drop" in rules("h1"), seconds=30)
    with socket.socket() as caller:
        caller.settimeout(0.2)
        assert caller.connect_ex(("10.9.0.1", 8000)) == errno.EAGAIN
    results = json.loads(run.communicate()[0])
    assert results["faults"] == {"pause": 1, "kill": 1, "power": 1}, results
    assert not {"crash", "no-progress"} & {found["kind"] for found in results["anomalies"]}, results
    assert all(map(is_clean, HOSTS))


def a_server_that_another_program_starts_is_refused():
    asks_manager = ["sh", "-c", "echo >/run/lab/{{ address }}; exec sleep 600"]
    ready = ["bash", "-c", "exec 3<>/dev/tcp/{{ address }}/8000"]
    toy = with_toy(commands=json.dumps([asks_manager]), ready=json.dumps(ready))
    for number, host in enumerate(HOSTS, 1):
        os.mkfifo(f"10.9.0.{number}")
        manager = f"read request <10.9.0.{number}; exec python3 -m http.server 8000"
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.Popen(["ip", "netns", "exec", host, "sh", "-c", manager], **quiet)
    assert "kill, pause and power cannot reach it" in ends(254, start(f"{toy} --nemesis kill"))


def a_server_that_is_there_already_is_left_alone():
    toy = with_toy(ready=json.dumps(["bash", "-c", "exec 3<>/dev/tcp/{{ address }}/22"]))
    assert "answers `ready` at 10.9.0.1 already" in ends(254, start(toy))


def etcd_takes_the_faults_of_disks_clocks_and_members() -> None:
    steps = [(0.5, 1, "clock", "jump"), (2, 1, "disk", "sync-error"), (6, 1, "corrupt", "flip"), (7, 0.5, "member", "node")]
    results = ends(0, start(f"{ETCD} {plan(*steps)} --time-limit 30"))
    assert results["faults"] == {"clock": 1, "disk": 1, "corrupt": 1, "member": 1}, results
    assert all(map(is_clean, HOSTS))


# It sends 200 numbered datagrams from h2 to h1, and then 64 KiB over TCP. It prints how many datagrams arrived,
# how many of them differ, and the seconds that the quickest took.
PROBE = """
import ctypes, os, socket, threading, time
def on(host, kind):
    assert ctypes.CDLL(None).setns(os.open(f"/run/netns/{host}", os.O_RDONLY), 0) == 0
    return socket.socket(type=kind)
receiver, sender = on("h1", socket.SOCK_DGRAM), on("h2", socket.SOCK_DGRAM)
receiver.bind(("10.9.0.1", 0))
receiver.settimeout(0.5)
def send():
    for number in range(200):
        sender.sendto(f"{number} {time.monotonic()}".encode(), receiver.getsockname())
        time.sleep(0.001)
threading.Thread(target=send).start()
arrivals = []
try:
    while True:
        number, sent = receiver.recv(99).split()
        arrivals.append((number, time.monotonic() - float(sent)))
except TimeoutError:
    print(len(arrivals), len(dict(arrivals)), min(took for _, took in arrivals))
server, client = on("h1", socket.SOCK_STREAM), on("h2", socket.SOCK_STREAM)
server.bind(("10.9.0.1", 0))
server.listen()
client.connect(server.getsockname())
data = os.urandom(64 << 10)
threading.Thread(target=client.sendall, args=[data]).start()
assert server.accept()[0].makefile("rb").read(len(data)) == data
"""


def packets_are_lost_duplicated_and_delayed() -> None:
    toy = with_toy()
    for variant, holds in {
        "loss": lambda count, distinct, _: 100 < count == distinct < 200,
        "duplicate": lambda count, distinct, _: count > distinct == 200,
        "delay": lambda count, _, quickest: count == 200 and quickest >= 0.005,
    }.items():
        run = start(f"{toy} {plan((0, 120, 'packet', variant))}")
        eventually("packets are shaped", lambda: all("iifname" in rules(host) for host in HOSTS), seconds=60)
        printed = subprocess.run([sys.executable, "-c", PROBE], check=True, stdout=subprocess.PIPE, timeout=100).stdout
        assert holds(*map(float, printed.split())), f"{variant}: {printed}"
        run.kill()
        eventually("every host is clean", lambda: all(map(is_clean, HOSTS)), seconds=10)


def the_store_takes_its_faults() -> None:
    steps = [(0.5, 1, "partition", "leader"), (2, 0.5, "power", "group"), (5, 1, "disk", "full"), (8, 0, "member", "replace")]
    results = ends(0, start(f"--groups 1 --concurrency 6 --rate 200 {plan(*steps)} --time-limit 12"))
    assert results["faults"] == {"partition": 1, "power": 1, "disk": 1, "member": 1}, results
    assert all(map(is_clean, HOSTS))


def a_node_on_a_host_is_struck_at_its_sites() -> None:
    steps = [
        {"at": 1, "lasts": 0.5, "fault": "power", "when": {"site": "sync data/log-N", "within": 120}},
        {"at": 2, "lasts": 0.5, "fault": "pause", "when": {"site": "write data/log-N", "moment": "after"}},
        {"at": 3, "lasts": 8, "fault": "power", "when": {}},
    ]
    Path("plan.json").write_text(json.dumps({"steps": steps}))
    results = ends(0, start("--groups 1 --replicas 1 --concurrency 4 --rate 100 --plan plan.json --time-limit 14"))
    assert sum(count["struck"] for count in results["sites"].values()) >= 3, results
    assert all(map(is_clean, HOSTS))


def a_new_fault_reaches_every_kind_of_target() -> None:
    with Path("config").open("a") as config:
        config.write(f"  User root\n  IdentityFile {LAB}/key\n")
    os.environ["SHARDQUAKE_LAB_HOSTS"] = ",".join(HOSTS)
    test = [sys.argv[3], "--ignored", "--exact", "own_fault::a_new_fault_reaches_every_kind_of_target"]
    printed = subprocess.run(test, text=True, stdout=subprocess.PIPE, check=False).stdout
    assert "1 passed" in printed, printed
    assert all(map(is_clean, HOSTS))


def up_reaches_a_host_and_its_last_log_line_is_read() -> None:
    os.environ["TMPDIR"] = str(LAB)
    with_toy(commands=json.dumps([["sh", "-c", f"printf 'panic: last words of {{{{ name }}}}'; exec {SERVE} 2>/dev/null"]]))
    flags = "--target own/changed.toml --nemesis kill --out kept --nodes h1,h2,h3 --username root --ssh-private-key key"
    up = subprocess.Popen([SHARDQUAKE, "up", *flags.split()], stdout=subprocess.PIPE, text=True)
    assert any("The cluster is up" in line for line in up.stdout)
    assert "10.9.0.2" in sh(f"""{SHARDQUAKE} cluster shell b sh -c 'test -e "settings.json" && ip address'""")
    sh(f"{SHARDQUAKE} cluster fault kill --node a && {SHARDQUAKE} cluster down")
    assert up.wait() == 0 and all(map(is_clean, HOSTS))
    events = map(json.loads, Path("kept/history.jsonl").read_text().splitlines())
    lines = {event["value"]["line"] for event in events if event["f"] == "logged-anomaly"}
    assert lines == {f"panic: last words of {node}" for node in "abc"}, lines


build()
globals()[sys.argv[2]]()
