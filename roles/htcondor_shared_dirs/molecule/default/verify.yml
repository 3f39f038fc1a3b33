---
- name: Verify the folders, then undo them
  hosts: all
  tasks:
    - name: The account can write to the new folder
      ansible.builtin.command: runuser -u condor-user4321 -- touch "/srv/new/my data/kept"
      changed_when: true

    - name: Ask for a mount over files
      block:
        - name: Mount
          ansible.builtin.import_role:
            name: htcondor_shared_dirs
          vars:
            htcondor_shared_dirs_server: 127.0.0.1
            htcondor_shared_dirs_mounts: [/srv/occupied]
      rescue:
        - name: Keep the refusal
          ansible.builtin.set_fact:
            htcondor_shared_dirs_refusal: "{{ ansible_failed_result.msg }}"

    - name: The mount was refused
      ansible.builtin.assert:
        that: htcondor_shared_dirs_refusal is search('would hide it')

    - name: Undo
      ansible.builtin.import_role:
        name: htcondor_shared_dirs

    - name: Only the folders with files are left, as they were, and the account is gone
      ansible.builtin.command: find /srv/new /srv/occupied /srv/unused -printf '%p %m %u:%g\n'
      register: htcondor_shared_dirs_left
      changed_when: false
      failed_when: htcondor_shared_dirs_left.stdout_lines != expected
      vars:
        expected:
          - /srv/new 755 root:root
          - /srv/new/my data 1777 root:root
          - /srv/new/my data/kept 644 4321:4322
          - /srv/occupied 755 root:root
          - /srv/occupied/results 755 root:root
