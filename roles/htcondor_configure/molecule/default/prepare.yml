---
- name: Install HTCondor
  hosts: all
  roles: [htcondor_install]
