---
- name: Start the daemons
  hosts: all
  roles: [htcondor_service]
