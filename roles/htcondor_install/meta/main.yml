---
galaxy_info:
  author: kiso-htcondor
  description: Install HTCondor and its companions without starting it
  license: Apache-2.0
  min_ansible_version: "2.16"
  platforms:
    - name: Debian
    - name: Ubuntu
    - name: EL
dependencies: []
