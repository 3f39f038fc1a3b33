---
- name: Verify the name
  hosts: all
  tasks:
    - name: It resolves
      ansible.builtin.command: getent hosts only-here
      changed_when: false

    - name: Undo it
      ansible.builtin.import_role:
        name: htcondor_host_name
      vars:
        htcondor_host_name_state: absent

    - name: It is gone, and localhost stays
      ansible.builtin.command: cat /etc/hosts
      register: htcondor_host_name_hosts
      changed_when: false
      failed_when: "'only-here' in htcondor_host_name_hosts.stdout or 'localhost' not in htcondor_host_name_hosts.stdout"
