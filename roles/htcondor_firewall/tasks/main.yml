---
- name: Open ports in the firewall
  htcondor_firewall:
    ports: "{{ htcondor_firewall_ports }}"
    shortcuts: "{{ htcondor_firewall_shortcuts }}"
