#!/bin/sh
# Usage: step.sh STEP ATTEMPT
set -e
case $1 in
fetch)
    [ "$2" != 0 ] # stands for a download that fails now and then
    seq 10
    ;;
total) awk '{ sum += $1 } END { print sum }' fetch.out ;;
publish) echo "The total is $(cat total.out)." ;;
esac
