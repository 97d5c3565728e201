"""Power, temperature and throttling while something runs: from sysfs, or from NVML."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from yolo_edge.measure.board import read_system_file, system_root

_PERIOD = 0.1  # seconds between readings
# The rails that add up to a module's whole draw. The first set that is all there counts.
_TOTALS = (
    {"VDD_IN"},
    {"VIN"},
    {"VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"},
    {"GPU", "CPU", "SOC", "CV", "VDDRQ", "SYS5V"},
)
_SLOWING = re.compile(r"cpufreq|devfreq|throttle|balanced|processor", re.IGNORECASE)  # not a fan
_ABSENT = -40  # degrees; a sensor that is off reads -256


class Reading(NamedTuple):
    time: float
    watts: float | None
    celsius: float | None
    throttled: bool
    events: int = 0  # a running count of brief throttlings


class Strain(NamedTuple):
    watts: float | None  # the mean
    celsius: float | None  # the most
    throttled: bool


class SystemSensors:
    def __init__(self) -> None:
        system = system_root() / "sys"
        labels = [*system.glob("bus/i2c/drivers/ina*/*/hwmon/hwmon*/in[0-3]_label")]
        rails = {read_system_file(path): path for path in labels}
        names = next((names for names in _TOTALS if names <= rails.keys()), ())
        self._rails = [rails[name] for name in names]
        self._zones = [*system.glob("class/thermal/thermal_zone*/temp")]
        self._brakes = [
            path.with_name("cur_state")
            for path in system.glob("class/thermal/cooling_device*/type")
            if _SLOWING.search(read_system_file(path))
        ]
        self._counters = [
            *system.glob("class/hwmon/hwmon*/oc*_event_cnt"),
            *system.glob("devices/system/cpu/cpu0/thermal_throttle/*_throttle_count"),
        ]

    def __call__(self) -> Reading:
        draws = [draw for draw in map(_rail_watts, self._rails) if draw is not None]
        heat = [value / 1000 for value in map(_number, self._zones) if value is not None]
        return Reading(
            time.time(),
            sum(draws) if draws and len(draws) == len(self._rails) else None,
            max((degrees for degrees in heat if degrees > _ABSENT), default=None),
            any(map(_number, self._brakes)),
            sum(_number(path) or 0 for path in self._counters),
        )


def gpu_sensors(bus_id: str) -> Callable[[], Reading] | None:
    """Of the card at this PCI address, or None if NVML cannot read its power."""
    try:
        import pynvml as nvml
    except ImportError:
        return None
    slowing = (
        nvml.nvmlClocksThrottleReasonSwPowerCap
        | nvml.nvmlClocksThrottleReasonHwSlowdown
        | nvml.nvmlClocksThrottleReasonSwThermalSlowdown
    )

    def read() -> Reading:
        watts = nvml.nvmlDeviceGetPowerUsage(card) / 1000
        celsius = nvml.nvmlDeviceGetTemperature(card, nvml.NVML_TEMPERATURE_GPU)
        reasons = nvml.nvmlDeviceGetCurrentClocksThrottleReasons(card)
        return Reading(time.time(), watts, celsius, bool(reasons & slowing))

    with suppress(nvml.NVMLError):
        nvml.nvmlInit()
        card = nvml.nvmlDeviceGetHandleByPciBusId(bus_id)
        read()
        return read
    return None


@contextmanager
def sampling(read: Callable[[], Reading]) -> Iterator[list[Reading]]:
    readings: list[Reading] = []
    done = threading.Event()

    def sample() -> None:
        while not done.wait(_PERIOD):
            readings.append(read())

    thread = threading.Thread(target=sample, daemon=True)
    thread.start()
    try:
        yield readings
    finally:
        done.set()
        thread.join()


def strain_between(readings: list[Reading], start: float, end: float) -> Strain:
    within = [reading for reading in readings if start <= reading.time <= end]
    watts = [reading.watts for reading in within if reading.watts is not None]
    return Strain(
        sum(watts) / len(watts) if watts else None,
        max((reading.celsius for reading in within if reading.celsius is not None), default=None),
        any(reading.throttled or reading.events > within[0].events for reading in within),
    )


def _rail_watts(label: Path) -> float | None:
    channel = label.name[2]
    volts, amps = (_number(label.with_name(f"{kind}{channel}_input")) for kind in ("in", "curr"))
    return None if volts is None or amps is None else volts * amps / 1e6  # both are in thousandths


def _number(path: Path) -> int | None:
    text = read_system_file(path)
    return int(text) if text.lstrip("-").isdecimal() else None
