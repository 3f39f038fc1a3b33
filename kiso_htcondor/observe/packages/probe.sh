# shellcheck shell=sh disable=SC1091,SC2086,SC2154,SC2254
# probe.py sets the variables that are not set here, and defines find_python.
set +eu
export LC_ALL=C PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
record=/var/lib/kiso-htcondor/packages.json
has() { command -v "$1" >/dev/null 2>&1; }

[ -r /etc/os-release ] && . /etc/os-release
# The role's System.read follows the same rules.
codename=${UBUNTU_CODENAME:-${DEBIAN_CODENAME:-$VERSION_CODENAME}}
case $ID:$codename in
  devuan:chimaera) codename=bullseye ;;
  devuan:daedalus) codename=bookworm ;;
  devuan:excalibur) codename=trixie ;;
esac
family=$ID
case " $ID $ID_LIKE " in
  *" ubuntu "*) family=ubuntu ;;
  *" debian "*) family=debian ;;
  *" rhel "* | *" centos "* | " ol "*)
    # Amazon Linux and others claim the kinship, and number their releases in their own way.
    case ${VERSION_ID%%.*} in [7-9] | 1[0-9]) family=el ;; esac
    ;;
esac
case $family in
  debian | ubuntu)
    architecture=$(dpkg --print-architecture)
    package=$(dpkg-query -Wf '${db:Status-Status} ${Version}' condor 2>/dev/null |
      sed -En 's/^(installed|triggers-[a-z]*) //p')
    held=$(dpkg-query -Wf '${db:Status-Want}' condor 2>/dev/null | grep hold)
    ;;
  el)
    architecture=$(rpm -q --qf '%{ARCH}' rpm) || architecture=$(uname -m)
    package=$(rpm -q --qf '%{VERSION}-%{RELEASE}' condor) || package=
    ;;
  *) architecture=$(uname -m) package= ;;
esac
[ -x /usr/sbin/condor_master ] || package=

section package.node
printf '%s\n' "family=$family" "release=$VERSION_ID" "codename=$codename" \
  "id=$ID" "name=$NAME" \
  "architecture=$architecture" "condor=$package" "python=$(find_python)" \
  "repository=$repository" "pegasus=$pegasus" "held=$held" "docker=$docker"
echo "sources=$(cat /etc/apt/sources.list /etc/apt/sources.list.d/* /etc/apt/preferences \
  /etc/apt/preferences.d/* /etc/yum.repos.d/* /etc/dnf/dnf.conf 2>/dev/null | cksum)"
[ -d /run/systemd/system ] && echo systemd=yes
grep -qs Y /sys/module/apparmor/parameters/enabled && echo apparmor=yes
case $software in *docker*)
  systemctl show -p LoadState -p ActiveState -p UnitFileState docker.service 2>/dev/null ;;
esac

section package.commands
for name in pegasus-plan java sqlite3 curl wget docker apptainer apparmor_parser exportfs \
  mount.nfs4 nft; do
  has $name && echo $name
done

section package.lacking
for name in $base_tools; do
  has $name || echo $name
done

section package.record
cat $record 2>/dev/null

# What follows takes time, so it is asked only when something is to be installed.
wants_condor=yes
release=${package#*:}
case ${release%%[!0-9.]*} in
  "") ;;
  $releases)
    wants_condor=
    case $source in
      repository) ours=$repository ;;
      *) ours=$source ;;
    esac
    if [ "$source" != auto ] && grep -qs '"source": "' $record; then
      grep -qF "\"source\": \"$ours\"" $record || wants_condor=yes
    fi
    ;;
esac
missing=${wants_condor:+condor}
[ -z "$pegasus" ] || has pegasus-plan || missing="$missing pegasus"
for name in $software; do
  has $name || missing="$missing $name"
done

# Pegasus's Release files name no architectures, so their lists of indexes count too.
lacks_architecture() {
  grep -s '^Architectures:' "$1" | grep -qvw -e "$architecture" -e all && return
  grep -qs '/binary-.*/Packages' "$1" && ! grep -qE "/binary-($architecture|all)/Packages" "$1"
}

# Prints the subject, "served", "missing" or "unreachable", and the reason. Fails only if the
# server has no such file.
ask() {
  if [ "$family" = el ]; then
    said=$(timeout 8 curl -fsSLg -o "$scratch/$1" -- "$2" 2>&1)
  else
    # apt's own downloader is always there, and knows apt's proxy.
    said=$(timeout 8 /usr/lib/apt/apt-helper -qq -o Acquire::Retries=0 \
      download-file "$2" "$scratch/$1" 2>&1)
  fi
  case $?:$said in
    0:*)
      if lacks_architecture "$scratch/$1"; then
        echo "$1 missing $2 lists nothing for $architecture"
      else
        echo "$1 served"
      fi
      ;;
    124:*) echo "$1 unreachable no answer from $2 in 8 seconds" ;;
    # As apt and curl word the status. They print the port too, which may begin with 404.
    *"  404 "* | *"error: 404"* | *"File not found"*)
      echo "$1 missing $2 does not exist"
      return 1
      ;;
    *)
      # A bare image trusts no server until the role has installed ca-certificates.
      if [ "$family" != el ] && [ ! -s /etc/ssl/certs/ca-certificates.crt ] &&
        printf '%s\n' "$said" | grep -qi 'certificate verif'; then
        echo "$1 served"
      else
        echo "$1 unreachable $(printf '%s\n' "$said" | grep -v '^W:' | head -n 1)"
      fi
      ;;
  esac
}

ask_suite() {
  answer=$(ask "$1" "$2/dists/$codename/InRelease") ||
    answer=$(ask "$1" "$2/dists/$codename/Release")
  printf '%s\n' "$answer"
}

# One .repo file serves all architectures, so the repository that it names is asked too.
ask_pegasus_rpms() {
  answer=$(ask pegasus "$pegasus/rhel/${VERSION_ID%%.*}/pegasus.repo")
  base=$(sed -n 's/^baseurl *= *//p' "$scratch/pegasus" 2>/dev/null | head -n 1 |
    sed "s/[$]basearch/${architecture%_v2}/; s/[$]releasever/${VERSION_ID%%.*}/")
  case $answer:$base in
    "pegasus served:"?*) ask pegasus "${base%/}/repodata/repomd.xml" ;;
    *) printf '%s\n' "$answer" ;;
  esac
}

ask_repositories() {
  if [ -n "$wants_condor" ] && [ "$source" != distro ]; then
    [ "$architecture" = x86_64_v2 ] && flavour=x86_64_v2 || flavour=noarch
    release_package=htcondor-release-current.el${VERSION_ID%%.*}.$flavour.rpm
    for channel in $channels; do
      case $family in
        el) ask "$channel" "$repository/repo/$channel/$release_package" & ;;
        *) ask_suite "$channel" "$repository/repo/$family/$channel" & ;;
      esac
    done
  fi
  case $family:$missing in
    el:*pegasus*) ask_pegasus_rpms & ;;
    *pegasus*) ask_suite pegasus "$pegasus/$family" & ;;
  esac
  wait
}

if [ -n "$missing" ]; then
  section package.offers
  case $family in
    el) timeout 8 dnf -Cq repoquery --qf '%{name} | %{version} | %{repoid}\n' condor pegasus ;;
    *) timeout 20 apt-cache madison condor pegasus docker.io docker-cli apptainer ;;
  esac 2>/dev/null
  section package.repositories
  if [ -z "$offline" ] && scratch=$(mktemp -d 2>/dev/null || mktemp -d -p /dev/shm); then
    chown _apt "$scratch" 2>/dev/null
    case $family in debian | ubuntu | el) ask_repositories ;; esac
    rm -rf "$scratch"
  fi
fi
true
