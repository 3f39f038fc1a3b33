---
- name: Set up the public network card
  htcondor_public_interface:
    state: "{{ htcondor_public_interface_state }}"
    mac: "{{ htcondor_public_interface_mac | default(omit) }}"
    address: "{{ htcondor_public_interface_address | default(omit) }}"
    prefix_length: "{{ htcondor_public_interface_prefix_length | default(omit) }}"
    gateway: "{{ htcondor_public_interface_gateway | default(omit) }}"
