#!/bin/sh
echo "$* as $(id -un)" >>story
[ "${3:-0}" = 0 ]
