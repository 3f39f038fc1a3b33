---
- name: Stop the daemons and remove the pool
  hosts: all
  roles:
    - role: htcondor_service
      htcondor_service_state: stopped
    - htcondor_remove
