#!/bin/sh
# Does one step of the work, notes it, and asks for a checkpoint until all $1 steps are done.
touch steps.txt
step=$(($(wc -l <steps.txt) + 1))
sleep 3
echo "step $step on $(hostname)" >>steps.txt
[ "$step" -ge "$1" ] || exit 85
