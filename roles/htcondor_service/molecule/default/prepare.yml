---
- name: Install and configure a queue
  hosts: all
  roles:
    - htcondor_install
    - role: htcondor_configure
      htcondor_configure_files:
        10-queue: "DAEMON_LIST = MASTER, SCHEDD\nMAX_JOBS_RUNNING = 11\n"
