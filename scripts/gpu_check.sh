#!/usr/bin/env bash
# Runs every GPU test and benchmark with the drone's Python, and writes gpu-report.txt.
# Each step has a timeout, and they sum to under five minutes.
cd "$(dirname "$0")/.."
failed=0

run_step() {
    printf '\n$ %s\n' "${*:2}"
    timeout --kill-after=2 "$@" || { echo "FAILED with status $?"; failed=1; }
}

{
    run_step 2 uname -srm
    cat /etc/nv_tegra_release 2>/dev/null
    run_step 50 python3 -m uav_detector doctor
    run_step 130 python3 -m pytest -q -m gpu --strict-skips torch
    for model in infrared visible; do
        run_step 25 python3 -m uav_detector benchmark --model $model --device cuda --frames 50
    done
    run_step 45 python3 benchmarks/gpu.py infrared
    exit $failed
} 2>&1 | tee gpu-report.txt
exit "${PIPESTATUS[0]}"
