#!/bin/sh
# CUDA programs use only the devices that HTCondor names in this variable.
echo "$(hostname) gave this job $CUDA_VISIBLE_DEVICES"
if command -v nvidia-smi >/dev/null; then nvidia-smi --list-gpus; fi
