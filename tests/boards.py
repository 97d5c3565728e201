"""File trees as three Jetsons lay them out. The formats are sourced, and the values invented."""

BOARDS = {
    "orin nano": {
        "model": "NVIDIA Jetson Orin Nano Developer Kit",
        "compatible": "nvidia,p3768-0000+p3767-0005\0nvidia,p3767-0005\0nvidia,tegra234",
        "release": "# R36 (release), REVISION: 4.3",
        "status": "pmode:0002 fmode:quiet",
        "modes": ["15W", "25W", "MAXN_SUPER"],
        "rails": {
            "ina3221/1-0040/hwmon/hwmon1": {
                "VDD_IN": (5000, 1200),
                "VDD_CPU_GPU_CV": (5000, 400),
                "VDD_SOC": (5000, 300),
            }
        },
    },
    "agx orin": {
        "model": "NVIDIA Jetson AGX Orin Developer Kit",
        "compatible": "nvidia,p3737-0000+p3701-0005\0nvidia,p3701-0005\0nvidia,tegra234",
        "release": "# R36 (release), REVISION: 3.0",
        "status": "pmode:0000",
        "modes": ["MAXN", "MODE_15W"],
        "rails": {
            "ina3221/1-0040/hwmon/hwmon3": {
                "VDD_GPU_SOC": (20000, 300),
                "VDD_CPU_CV": (20000, 150),
                "VIN_SYS_5V0": (5000, 1000),
            },
            "ina3221/1-0041/hwmon/hwmon4": {"NC": (0, 0), "VDDQ_VDD2_1V8AO": (5000, 200)},
        },
    },
    "thor": {
        "model": "NVIDIA Jetson AGX Thor Developer Kit",
        "compatible": "nvidia,p4071-0000+p3834-0008\0nvidia,p3834-0008\0nvidia,tegra264",
        "release": "# R38 (release), REVISION: 2.1",
        "status": "pmode:0001",
        "modes": ["MAXN", "120W"],
        "rails": {
            "ina3221/2-0040/hwmon/hwmon4": {
                "VDD_GPU": (20000, 100),
                "VDD_CPU_SOC_MSS": (20000, 300),
                "VIN_SYS_5V0": (5000, 1120),
            },
            "ina238/2-0044/hwmon/hwmon5": {"VIN": (20000, 1000)},
        },
    },
}


def lay_out(name, root):
    board = BOARDS[name]
    modes = enumerate(board["modes"])
    files = {
        "proc/device-tree/model": board["model"] + "\0",
        "proc/device-tree/compatible": board["compatible"] + "\0",
        "etc/nv_tegra_release": f"{board['release']}, GCID: 1, BOARD: generic\n# More\n",
        "var/lib/nvpmodel/status": board["status"],
        "etc/nvpmodel.conf": "# < POWER_MODEL ID=0 NAME=example >\n"
        + "".join(f"< POWER_MODEL ID={number} NAME={mode} >\n" for number, mode in modes),
        "sys/class/thermal/thermal_zone0/temp": "48500\n",
        "sys/class/thermal/thermal_zone1/temp": "-256000\n",
        "sys/class/thermal/thermal_zone2/temp": "",
        "sys/class/thermal/cooling_device0/type": "pwm-fan\n",
        "sys/class/thermal/cooling_device0/cur_state": "2\n",
        "sys/class/thermal/cooling_device1/type": "devfreq-17000000.gpu\n",
        "sys/class/thermal/cooling_device1/cur_state": "0\n",
        "sys/class/hwmon/hwmon9/oc3_event_cnt": "17\n",
    }
    for sensor, rails in board["rails"].items():
        folder = f"sys/bus/i2c/drivers/{sensor}"
        files[f"{folder}/in7_label"] = "sum of shunt voltages\n"
        for channel, (label, (millivolts, milliamps)) in enumerate(rails.items(), 1):
            files[f"{folder}/in{channel}_label"] = f"{label}\n"
            files[f"{folder}/in{channel}_input"] = f"{millivolts}\n"
            files[f"{folder}/curr{channel}_input"] = f"{milliamps}\n"
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    return root
