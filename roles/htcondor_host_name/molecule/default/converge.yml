---
- name: List a name that nothing else knows
  hosts: all
  roles:
    - role: htcondor_host_name
      htcondor_host_name_name: only-here
