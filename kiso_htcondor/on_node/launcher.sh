# Starts a job of a run in its environments. Most jobs need only this part, and not the Python below.
# Its variables have a prefix, so as to spare the job's own.
# KISO_COMMAND is the job's executable, and KISO_TOP the run's folder on the submit node.
kiso_store=/var/lib/kiso-htcondor/environments
kiso_command=${KISO_COMMAND:-}

is_interpreter() {
    case ${1##*/} in
    python | python[23] | python3.[0-9] | python3.[0-9][0-9] | sh | bash | dash) ;;
    *) return 1 ;;
    esac
}

find_script() {
    kiso_script=$kiso_command
    is_interpreter "$kiso_command" || return 0
    for kiso_script; do [ ! -f "$kiso_script" ] || return 0; done
    kiso_script=
}

names_top() {
    [ ! -w "$KISO_TOP" ] || return 1
    case "$kiso_command $*" in *"$KISO_TOP"*) return 0 ;; esac
    [ -f "$kiso_script" ] && grep -qsIF -e "$KISO_TOP" -- "$kiso_script"
}

if [ "${KISO_STAGE:-}" != start ]; then
    KISO_PREFIXES= kiso_is_missing=
    for kiso_id in $KISO_ENVIRONMENTS; do
        KISO_PREFIXES=$KISO_PREFIXES$kiso_store/$kiso_id:
        [ -d "$kiso_store/$kiso_id" ] || kiso_is_missing=1
    done
    if [ "${KISO_STAGE:-}" = prepare ]; then
        [ -z "$kiso_is_missing" ] || exec "$(find_python)" -I -S "$0"
        exit 0
    fi
    # shellcheck disable=SC3013 # dash and bash have -ef
    if [ "$KISO_SENT" = true ] && [ . -ef "$_CONDOR_SCRATCH_DIR" ] && [ -f "${kiso_command##*/}" ]; then
        kiso_command=$PWD/${kiso_command##*/}
        [ -x "$kiso_command" ] || chmod u+x "$kiso_command"
    fi
    find_script "$@"
    if [ -n "$kiso_is_missing" ] || names_top "$@"; then
        kiso_python=$(find_python) || { echo "kiso-htcondor: this node has no Python 3.7" >&2 && exit 126; }
        KISO_COMMAND=$kiso_command KISO_SCRIPT=$kiso_script exec "$kiso_python" -I -S "$0" "$@"
    fi
fi

kiso_prefixes=$KISO_PREFIXES
unset KISO_COMMAND KISO_SCRIPT KISO_SENT KISO_STAGE KISO_TOP KISO_PREFIXES KISO_ENVIRONMENTS
case $kiso_command in */*) ;; *) [ ! -f "$kiso_command" ] || kiso_command=./$kiso_command ;; esac
[ -n "$kiso_prefixes" ] || exec "$kiso_command" "$@"

kiso_main=${kiso_prefixes%%:*}
case ${kiso_command##*/} in
python | python3 | python3.[0-9] | python3.[0-9][0-9])
    # shellcheck disable=SC3013
    [ ! -x "$kiso_main/bin/python" ] || kiso_command=$kiso_main/bin/python
    ;;
*)
    kiso_first_line=
    [ ! -f "$kiso_command" ] || IFS= read -r kiso_first_line <"$kiso_command"
    case $kiso_first_line:$kiso_command in
    '#!'*/python*:* | '#!'*'env python'* | '#!'*' uv run'*) set -- "$kiso_command" "$@" && kiso_command=python ;;
    '#!'*) ;;
    *.py) set -- "$kiso_command" "$@" && kiso_command=python ;;
    esac
    ;;
esac
# So that `logs` shows what a job has printed.
export PYTHONUNBUFFERED="${PYTHONUNBUFFERED-1}"
if [ ! -w "${HOME:-}" ]; then  # a slot's account has none, and libraries keep caches there
    export HOME="$_CONDOR_SCRATCH_DIR/.kiso-home"
    mkdir -p "$HOME"
fi
# shellcheck disable=SC2016
kiso_start='IFS=:; for kiso_prefix in $1; do unset IFS; . "$kiso_prefix/bin/activate"; done; shift; exec "$@"'
[ ! -d "$kiso_main/etc/conda/activate.d" ] || exec bash -c "$kiso_start" bash "$kiso_prefixes" "$kiso_command" "$@"
set -- "$kiso_prefixes" "$kiso_command" "$@"
eval "$kiso_start"
