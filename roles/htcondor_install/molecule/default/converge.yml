---
- name: Install HTCondor and one more package
  hosts: all
  roles:
    - role: htcondor_install
      htcondor_install_packages: [acl]
