---
- name: Start from a node without HTCondor
  hosts: all
  tasks:
    - name: Look for the master
      ansible.builtin.command: test ! -e /usr/sbin/condor_master
      changed_when: false
