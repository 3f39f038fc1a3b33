#!/bin/sh
# Put your own program here. This one sleeps, so it scales on a laptop with few cores too.
sleep 1
echo "part $1 is done"
