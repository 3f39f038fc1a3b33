# What a node has. It may have no Python yet, and `section` and the paths come from the caller.

section hostname; cat /proc/sys/kernel/hostname
section name-resolves; timeout 3 getent hosts "$(cat /proc/sys/kernel/hostname)"
section name-is-ours; grep ' # kiso-htcondor$' /etc/hosts
section machine-id; cat /etc/machine-id
section boot-id; cat /proc/sys/kernel/random/boot_id
section ssh; echo "${SSH_CONNECTION:-}"
section addresses; ip -o address show scope global || hostname -I
section cpus; OMP_NUM_THREADS= OMP_THREAD_LIMIT= nproc
section container
if [ ! -d /run/systemd/system ] || [ -e /run/systemd/container ] || [ -e /.dockerenv ]; then
    echo yes
    cgroup=/sys/fs/cgroup
    section cpu-limit
    cat $cgroup/cpu.max || cat $cgroup/cpu/cpu.cfs_quota_us $cgroup/cpu/cpu.cfs_period_us
    section memory-limit; cat $cgroup/memory.max || cat $cgroup/memory/memory.limit_in_bytes
fi
section memory; grep MemTotal /proc/meminfo
for program in docker apptainer singularity; do
    section "program:$program"; command -v $program
done

section shortcuts; nft list table ip kiso_htcondor
section filtering
{ nft list ruleset; iptables-save; } | grep -ciE 'drop|reject'

grep -aE '^[^#+:[:space:]-][^:]*:[^:]*:[0-9]+:[0-9]+:[^:]*:[^:]*:' /etc/passwd |
while IFS=: read -r name _ uid _ _ home shell; do
    case $shell in */nologin | */false | */true) continue ;; esac
    if [ "$uid" -ge 1000 ] && [ "$uid" -lt 65534 ] && [ -d "$home" ]; then
        # A home that its user cannot write to, or that root cannot see into, gets no token.
        [ "$(stat -Lc %u "$home")" = "$uid" ] && [ -x "$home" ] || continue
        section "user:$name:$uid"
        [ -f "$home/$USER_TOKEN" ] && head -c 65536 "$home/$USER_TOKEN"
    fi
done
section login; echo "${SUDO_USER:-root}"
section job-accounts
cut -d' ' -f1 "$STATE_FOLDER/$ACCOUNTS" | xargs -r getent passwd | cut -d: -f1

for file in "$CONFIG_FOLDER"/* "$SYSTEM_CONFIG_FOLDER"/* "$SIGNING_KEY" "$TOKEN" \
    "$OWN_KEY_FOLDER"/* "$STATE_FOLDER"/* "/etc/skel/$USER_TOKEN"; do
    [ -f "$file" ] && { section "file:$file"; cat "$file"; }
done
section secrets; find "$KEY_FOLDER" "$TOKEN_FOLDER" -maxdepth 1 ! -type d

command -v condor_config_val >/dev/null || return 0
{ read -r last_folder; read -r spool; read -r log; read -r uid_domain; } <<END
$(timeout 20 condor_config_val LOCAL_CONFIG_DIR SPOOL LOG UID_DOMAIN)
END
section last-config-folder; echo "$last_folder"
section uid-domain; echo "$uid_domain"
section legacy-slots
grep -qs '^NUM_SLOTS_TYPE_9 ' "$CONFIG_FOLDER"/10-pool &&
    timeout 20 condor_config_val -subsystem STARTD -dump -expand 'MAX_SLOT_TYPES|SLOTS?_TYPE_[0-9]+$'
section daemon-addresses; head -qn1 "$log/.startd_address" "$spool/.schedd_address"
section needs-repair
find "$SIGNING_KEY" "$TOKEN" \( -perm /077 -o ! -user root \)
for path in /var/log/condor /var/lib/condor/execute /var/spool/condor /var/lib/condor/spool; do
    find -H $path $path/job_queue.log -maxdepth 0 ! -user condor
done
getent group docker | grep -vE '[:,]condor(,|$)' | grep -q . &&
    grep -qs '^DOCKER = ' "$CONFIG_FOLDER"/10-pool && echo docker
section starts-at-boot
if [ -d /run/systemd/system ]; then
    [ -x "$STARTER" ] && systemctl is-enabled condor
else
    echo enabled
fi
