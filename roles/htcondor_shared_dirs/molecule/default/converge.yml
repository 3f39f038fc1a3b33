---
# A container can neither export nor mount; tests/live/workloads/test_machines.py covers both.
- name: Make folders and accounts
  hosts: all
  roles:
    - role: htcondor_shared_dirs
      htcondor_shared_dirs_folders: [/srv/new/my data, /srv/unused, /srv/occupied]
      htcondor_shared_dirs_accounts: [{name: condor-user4321, uid: 4321, gid: 4322}]
