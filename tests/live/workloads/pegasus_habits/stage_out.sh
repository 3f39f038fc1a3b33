#!/bin/sh -e
condor_q >/dev/null
echo "scheduler as $(id -un) got $(cat product)" >>story
