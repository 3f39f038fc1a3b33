---
- name: Make the group and the accounts that a node with Docker has
  hosts: all
  tasks:
    - name: The group
      ansible.builtin.group:
        name: docker
        system: true

    - name: The accounts
      ansible.builtin.user:
        name: "{{ item.name }}"
        comment: "{{ item.comment | default('') }}"
        groups: "{{ item.groups | default([]) }}"
        create_home: false
      loop:
        - { name: condor-slot7_1, comment: kiso-htcondor }
        - { name: condor-probe8, comment: kiso-htcondor }
        - { name: newcomer }
        - { name: veteran, groups: [docker] }
