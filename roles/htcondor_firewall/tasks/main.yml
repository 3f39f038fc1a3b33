---
- name: Open ports in the firewall
  htcondor_firewall:
    ports: "{{ htcondor_firewall_ports }}"
