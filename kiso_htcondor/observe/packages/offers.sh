# shellcheck shell=sh disable=SC1091,SC2154
# Which builds of HTCondor a source has today. The lists go to a scratch folder, so that the node
# is left as it is. Nothing is installed by them: the role checks the signatures.
# probe.py sets family, channel and repository, which is empty for the node's own sources.
export LC_ALL=C
scratch=$(mktemp -d -p /var/tmp 2>/dev/null || mktemp -d -p /dev/shm) || exit
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch"

with_apt() {
  mkdir -p "$scratch/lists/partial" "$scratch/parts" "$scratch/cache/archives/partial"
  cat >"$scratch/apt.conf" <<END
#clear APT::Update;
Dir::State::Lists "$scratch/lists";
Dir::Cache "$scratch/cache";
Dir::Etc::SourceParts "$scratch/parts";
Acquire::Languages none;
Acquire::Retries 1;
Acquire::http::Timeout 15;
Acquire::IndexTargets::deb-src::Sources::DefaultEnabled false;
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled false;
Acquire::IndexTargets::deb::CNF::DefaultEnabled false;
END
  if [ -n "$repository" ]; then
    echo "deb [trusted=yes] $repository/repo/$family/$channel $codename main" >"$scratch/parts/only.list"
    echo 'Dir::Etc::SourceList "/dev/null";' >>"$scratch/apt.conf"
    # A bare image trusts no server until the role has installed ca-certificates.
    [ -s /etc/ssl/certs/ca-certificates.crt ] ||
      echo 'Acquire::https::Verify-Peer false;' >>"$scratch/apt.conf"
  else
    cp -P --preserve=timestamps /var/lib/apt/lists/*Release* /var/lib/apt/lists/*_Packages* "$scratch/lists"
    for file in /etc/apt/sources.list.d/*; do
      case ${file##*/} in kiso-htcondor*) continue ;; esac
      ln -s "$file" "$scratch/parts"
      # As the role does, pass over a file that apt cannot read.
      apt-get -c "$scratch/apt.conf" indextargets --no-release-info >/dev/null ||
        rm "$scratch/parts/${file##*/}"
    done
  fi
  section complaint
  timeout 150 apt-get -c "$scratch/apt.conf" -q update >"$scratch/said" 2>&1
  [ $? = 124 ] && echo "apt-get update took more than 150 seconds"
  grep -E '^(E: |W: Failed to fetch)' "$scratch/said" | head -n 2
  section builds
  apt-cache -c "$scratch/apt.conf" madison condor |
    sed -n 's/^ *condor *| *\([^ ]*\) *|.* Packages$/\1/p'
  section candidate
  apt-cache -c "$scratch/apt.conf" policy condor | sed -n 's/^ *Candidate: \([0-9].*\)/\1/p'
}

# The first repository that the vendor's release package enables, below `repo/`.
enabled_path() {
  curl -fsSLg --max-time 60 -- "$1" 2>"$scratch/said" | rpm2cpio - | tr '\0' '\n' | {
    while IFS= read -r line || { line='[end]' && [ -n "$path" ]; }; do
      case $line in
        \[*\])
          [ -n "$path" ] && [ -z "$off" ] && echo "$path" && break
          path='' off=''
          ;;
        baseurl*=*/repo/*) path=${line#*/repo/} ;;
        enabled*=*0) off=yes ;;
      esac
    done
  }
}

with_dnf() {
  set -- --setopt=cachedir="$scratch" --setopt=logdir="$scratch" --setopt=retries=1
  section complaint
  if [ -n "$repository" ]; then
    . /etc/os-release
    [ "$(rpm -q --qf '%{ARCH}' rpm)" = x86_64_v2 ] && flavour=x86_64_v2 || flavour=noarch
    package=$repository/repo/$channel/htcondor-release-current.el${VERSION_ID%%.*}.$flavour.rpm
    path=$(enabled_path "$package")
    [ -n "$path" ] || { echo "$package names no repository" && cat "$scratch/said" && return; }
    printf '[only]\nbaseurl=%s\n' "$repository/repo/${path%% *}" >"$scratch/only.repo"
    set -- "$@" --setopt=reposdir="$scratch"
  else
    set -- "$@" --setopt='*.skip_if_unavailable=1' --disablerepo='kiso-htcondor*'
  fi
  timeout 150 dnf -yq "$@" repoquery --qf 'condor=%{version}-%{release}\n' condor \
    >"$scratch/builds" 2>"$scratch/said" || { echo "dnf could not read it" && tail -n 2 "$scratch/said"; }
  section builds
  sed -n 's/^condor=//p' "$scratch/builds"
}

if [ "$family" = el ]; then with_dnf; else with_apt; fi
