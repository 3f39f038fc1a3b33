---
- name: Verify the removal
  hosts: all
  tasks:
    - name: No file of ours is left but those of htcondor_install
      ansible.builtin.command: >-
        find /etc /home /root /usr/local /var/lib -path '*kiso-htcondor*'
        ! -path /var/lib/kiso-htcondor ! -path '/var/lib/kiso-htcondor/packages*'
      register: files
      changed_when: false
      failed_when: files.stdout != ''

    - name: The administrator's file is back, and the package has stayed
      ansible.builtin.command: condor_config_val OWNER
      register: owner
      changed_when: false
      failed_when: owner.stdout != 'administrator'

    - name: The job account is gone
      ansible.builtin.command: getent passwd condor-probe
      register: account
      changed_when: false
      failed_when: account.rc != 2

    - name: No daemon runs
      ansible.builtin.command: pgrep condor_
      register: daemons
      changed_when: false
      failed_when: daemons.rc != 1
