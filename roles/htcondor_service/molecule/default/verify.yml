---
- name: Verify the daemons
  hosts: all
  tasks:
    - name: The queue answers
      ansible.builtin.command: condor_q
      register: queue
      until: queue.rc == 0
      retries: 30
      delay: 1
      changed_when: false

    - name: The service returns after a reboot
      ansible.builtin.systemd_service:
        name: condor
      register: before
      failed_when: before.status.UnitFileState != 'enabled'

- name: Change a setting
  hosts: all
  roles:
    - role: htcondor_configure
      htcondor_configure_files:
        10-queue: "DAEMON_LIST = MASTER, SCHEDD\nMAX_JOBS_RUNNING = 12\n"
    - htcondor_service
  tasks:
    - name: The running daemon has taken it up
      ansible.builtin.command: condor_config_val -schedd MAX_JOBS_RUNNING
      register: setting
      until: setting.stdout == '12'
      retries: 30
      delay: 1
      changed_when: false

    - name: It was not restarted for that
      ansible.builtin.systemd_service:
        name: condor
      register: after
      failed_when: after.status.MainPID != before.status.MainPID
