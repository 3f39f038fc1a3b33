---
argument_specs:
  main:
    short_description: Install HTCondor and its companions without starting it
    description: Uses apt or dnf, waits for their locks, and notes what it adds.
    options:
      htcondor_install_state:
        description: With absent, remove the packages and repositories that this role added.
        type: str
        choices: [present, absent]
        default: present
      htcondor_install_source:
        description: >-
          distro for the node's own package sources, or the URL of the vendor's site or of a
          mirror, which is the folder that holds repo/.
        type: str
        default: distro
      htcondor_install_channel:
        description: The repository's channel. Not used with distro.
        type: str
        default: "25.0"
      htcondor_install_releases:
        description: >-
          Shell patterns of the releases to accept, such as 25.0.13 or 25.0.*. An installed release
          that matches is kept. Otherwise the newest match is installed.
        type: list
        elements: str
        default: ["*"]
      htcondor_install_avoided_releases:
        description: Releases that are never installed.
        type: list
        elements: str
        default: []
      htcondor_install_build:
        description: >-
          The exact version of the package, such as 23.9.6+dfsg-2.1+deb13u1, within those releases.
          Any other that is installed is replaced.
        type: str
        default: ""
      htcondor_install_pegasus_source:
        description: distro, the URL of the Pegasus repositories, or empty for no Pegasus.
        type: str
        default: ""
      htcondor_install_docker_source:
        description: >-
          On Enterprise Linux, the URL of Docker's repositories, which holds the folder rhel.
          They are added if any of htcondor_install_packages is missing.
        type: str
        default: ""
      htcondor_install_packages:
        description: Further packages, by their names on the node's system.
        type: list
        elements: str
        default: []
      htcondor_install_optional_packages:
        description: Packages that are left out, with a note, if the node cannot get them.
        type: list
        elements: str
        default: []
      htcondor_install_services:
        description: Services of those packages to enable and start.
        type: list
        elements: str
        default: []
