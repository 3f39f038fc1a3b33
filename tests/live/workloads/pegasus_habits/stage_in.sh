#!/bin/sh -e
condor_status -total >/dev/null
echo 6 >input
echo 7 >left-behind
echo "local as $(id -un)" >>story
