---
- name: Verify the installation
  hosts: all
  tasks:
    - name: Both packages work
      ansible.builtin.command: "{{ item }}"
      loop: [condor_version, getfacl --version]
      changed_when: false

    - name: No daemon was started with the package's own configuration
      ansible.builtin.command: pgrep condor_
      register: daemons
      changed_when: false
      failed_when: daemons.rc != 1
