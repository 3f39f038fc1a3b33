---
htcondor_host_name_name: "{{ inventory_hostname }}"
htcondor_host_name_state: present
