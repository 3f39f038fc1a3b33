# Starts a job of a run in its environments. Most jobs need only this part, and not the Python below.
# KISO_COMMAND is the job's executable, and KISO_TOP the run's folder on the submit node.
store=/var/lib/kiso-htcondor/environments
command=${KISO_COMMAND:-}

is_interpreter() {
    case ${1##*/} in
    python | python[23] | python3.[0-9] | python3.[0-9][0-9] | sh | bash | dash) ;;
    *) return 1 ;;
    esac
}

find_script() {
    script=$command
    is_interpreter "$command" || return 0
    for script; do [ ! -f "$script" ] || return 0; done
    script=
}

names_top() {
    [ ! -w "$KISO_TOP" ] || return 1
    case "$command $*" in *"$KISO_TOP"*) return 0 ;; esac
    [ -f "$script" ] && grep -qsIF -e "$KISO_TOP" -- "$script"
}

if [ "${KISO_STAGE:-}" != start ]; then
    KISO_PREFIXES= is_missing=
    for id in $KISO_ENVIRONMENTS; do
        KISO_PREFIXES=$KISO_PREFIXES$store/$id:
        [ -d "$store/$id" ] || is_missing=1
    done
    if [ "${KISO_STAGE:-}" = prepare ]; then
        [ -z "$is_missing" ] || exec "$(find_python)" -I -S "$0"
        exit 0
    fi
    # shellcheck disable=SC3013 # dash and bash have -ef
    if [ "$KISO_SENT" = true ] && [ . -ef "$_CONDOR_SCRATCH_DIR" ] && [ -f "${command##*/}" ]; then
        command=$PWD/${command##*/}
        [ -x "$command" ] || chmod u+x "$command"
    fi
    find_script "$@"
    if [ -n "$is_missing" ] || names_top "$@"; then
        python=$(find_python) || { echo "kiso-htcondor: this node has no Python 3.7" >&2 && exit 126; }
        KISO_COMMAND=$command KISO_SCRIPT=$script exec "$python" -I -S "$0" "$@"
    fi
fi

prefixes=$KISO_PREFIXES
unset KISO_COMMAND KISO_SCRIPT KISO_SENT KISO_STAGE KISO_TOP KISO_PREFIXES KISO_ENVIRONMENTS
case $command in */*) ;; *) [ ! -f "$command" ] || command=./$command ;; esac
[ -n "$prefixes" ] || exec "$command" "$@"

main=${prefixes%%:*}
case ${command##*/} in
python | python3 | python3.[0-9] | python3.[0-9][0-9])
    # shellcheck disable=SC3013
    [ ! -x "$main/bin/python" ] || command=$main/bin/python
    ;;
*)
    first_line=
    [ ! -f "$command" ] || IFS= read -r first_line <"$command"
    case $first_line:$command in
    '#!'*/python*:* | '#!'*'env python'* | '#!'*' uv run'*) set -- "$command" "$@" && command=python ;;
    '#!'*) ;;
    *.py) set -- "$command" "$@" && command=python ;;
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
start='IFS=:; for prefix in $1; do unset IFS; . "$prefix/bin/activate"; done; shift; exec "$@"'
[ ! -d "$main/etc/conda/activate.d" ] || exec bash -c "$start" bash "$prefixes" "$command" "$@"
set -- "$prefixes" "$command" "$@"
eval "$start"
