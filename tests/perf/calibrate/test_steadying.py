"""Advice on a machine, from a copy of the files that Linux describes it in."""

from drperf.bot.report.calibration import words
from drperf.perf.calibrate.steadying import Host, Load
from drperf.perf.measure.device_kind import DeviceSlot

CPU = "sys/devices/system/cpu"
UNSTEADY = {
    "proc/stat": "cpu  100 0 100 800 0 0 0 0 0 0\ncpu0 1",
    "sys/fs/cgroup/cpu.stat": "usage_usec 5\nnr_throttled 3",
    "sys/class/power_supply/BAT0/status": "Discharging",
    f"{CPU}/cpu0/cpufreq/scaling_governor": "performance",
    f"{CPU}/cpu9/cpufreq/scaling_governor": "powersave",
    f"{CPU}/intel_pstate/no_turbo": "0",
    f"{CPU}/smt/active": "1",
    "sys/devices/cpu_core/cpus": "0-7",
    "sys/devices/cpu_atom/cpus": "8-15",
    "sys/devices/system/node/node0/cpulist": "0-7",
    "sys/devices/system/node/node1/cpulist": "8-15",
    "sys/devices/system/node/node2/cpulist": "",
}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")


def test_each_cause_of_noise_is_named_with_its_remedy(tmp_path):
    write(tmp_path, UNSTEADY)
    host = Host([0, 9], Load(0.4, ("cc1plus",)), tmp_path)
    write(tmp_path, {"proc/stat": "cpu  190 0 100 800 0 0 0 10 0 0", "sys/fs/cgroup/cpu.stat": "nr_throttled 4"})
    said = {
        each.code: f"{words('advice', each.code, each.values)} {words('remedy', each.code, each.values)}"
        for each in host.advice([DeviceSlot("cpu")])
    }

    assert list(said) == ["load", "steal", "quota", "battery", "governor", "turbo", "smt", "hybrid", "numa"]
    assert all(text.strip() for text in said.values())
    assert "40.0% busy before the first round: cc1plus" in said["load"]
    assert "10.0% of the time" in said["steal"] and "is powersave" in said["governor"]
    assert said["turbo"].endswith(f"echo 1 | sudo tee /{CPU}/intel_pstate/no_turbo")


def test_only_the_cores_in_use_and_the_time_since_the_start_count(tmp_path):
    write(tmp_path, UNSTEADY)

    assert [each.code for each in Host([0], Load(0), tmp_path).advice([DeviceSlot("cpu")])] == [
        "battery",
        "turbo",
        "smt",
    ]


def test_workers_that_are_kept_next_to_their_gpu_need_no_advice_on_numa(tmp_path):
    write(tmp_path, {name: text for name, text in UNSTEADY.items() if "node" in name})

    assert list(Host([0, 9], Load(0), tmp_path).advice([DeviceSlot("GPU-0", cores=[9])])) == []
