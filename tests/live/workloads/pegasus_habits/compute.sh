#!/bin/sh -e
PATH=$(condor_config_val LIBEXEC):$PATH
condor_chirp fetch left-behind factor
echo $(($(cat input) * $(cat factor))) >product
condor_chirp set_job_attr_delayed ChirpStage '"computed"'
echo "chirp from $(hostname)" | condor_chirp put -mode wa - story
