---
- name: Leave a file where a mount would hide it
  hosts: all
  tasks:
    - name: Make a folder that is not empty
      ansible.builtin.file:
        path: /srv/occupied/results
        state: directory
        mode: "755"
