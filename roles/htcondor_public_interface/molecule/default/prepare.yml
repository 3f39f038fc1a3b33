---
- name: Start from a bare second card
  hosts: all
  tasks:
    - name: Clear eth1
      ansible.builtin.command: ip {{ item }}
      loop: [address flush dev eth1, link set eth1 down]
      changed_when: true
