---
- name: Open HTCondor's port
  hosts: all
  roles: [htcondor_firewall]
