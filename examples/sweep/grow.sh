#!/bin/sh
# Usage: grow.sh PERCENT YEARS
awk -v rate="$1" -v years="$2" '
    { total += $1 }
    END { printf "%.2f\n", total * (1 + rate / 100) ^ years }
' deposits.txt >balance.txt
echo "{\"balance\": $(cat balance.txt)}" >metrics.json
