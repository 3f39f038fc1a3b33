---
- name: Start from a name that is unknown
  hosts: all
  tasks:
    - name: It is not listed
      ansible.builtin.lineinfile:
        path: /etc/hosts
        regexp: only-here
        state: absent
