#!/bin/sh
echo $(($1 * $1)) >"/results/square-$1.txt"
