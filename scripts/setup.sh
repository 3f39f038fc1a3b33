# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the top of the checkout.

script=$(realpath "$0")
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
PATH=$PATH:/usr/sbin:/sbin

rehearsal_packages=(ca-certificates openssh-client podman python3-venv runc)
# shellcheck disable=SC2034 # used by the scripts that source this one
test_host_packages=(
    "${rehearsal_packages[@]}" debian-archive-keyring dpkg-dev iproute2 mmdebstrap nftables
)

say() { printf '\n== %s\n' "$*" >&2; }

# Usage: become_root "$@"
become_root() {
    if [ "$(id -u)" != 0 ]; then
        echo "Installing packages needs root, so this goes on under sudo." >&2
        exec sudo bash "$script" "$@"
    fi
    # The checkout's owner can then use the environments and caches without root.
    if [ "$(stat -c %u .)" = "${SUDO_UID:-}" ]; then
        trap 'chown -hR --from=0 --reference=. .' EXIT
    fi
}

# Installs those that are missing. It starts no service and removes no package.
install_packages() {
    local package missing=()
    for package in "$@"; do
        case $package in
        # Docker's own packages bring these two programs, and conflict with Debian's.
        runc) ! command -v runc >/dev/null || continue ;;
        docker.io) ! command -v dockerd >/dev/null || continue ;;
        esac
        [ "$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null)" \
            = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} != 0 ] || return 0
    say "Installing ${missing[*]}"
    apt-get update -qq || echo "Some apt sources failed; going on with the others." >&2
    DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 SYSTEMD_OFFLINE=1 \
        apt-get install -qq --no-install-recommends --no-remove \
        -o DPkg::Lock::Timeout=300 "${missing[@]}" >/dev/null
}

# Usage: make_environment FOLDER PIP_ARGUMENT...
make_environment() {
    local folder=$1
    shift
    say "Installing Python packages in $folder"
    # Debian's own Python, whatever a version manager has put on PATH.
    [ -x "$folder/bin/pip" ] || /usr/bin/python3 -m venv "$folder"
    "$folder/bin/pip" install --quiet --disable-pip-version-check "$@"
}
