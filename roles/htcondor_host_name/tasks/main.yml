---
- name: List the node's own name in /etc/hosts
  ansible.builtin.lineinfile:
    path: /etc/hosts
    regexp: " # kiso-htcondor$"
    line: "127.0.1.1 {{ htcondor_host_name_name }} # kiso-htcondor"
    state: "{{ htcondor_host_name_state }}"
    create: true
    mode: "0644"
    unsafe_writes: true # a container's /etc/hosts is a mount, which cannot be renamed
