---
- name: Verify the group
  hosts: all
  tasks:
    - name: The slot and the users are in it, and the health check is not
      ansible.builtin.command: getent group docker
      register: htcondor_docker_for_jobs_group
      changed_when: false
      # A node that is in a pool has slots of its own too.
      failed_when: >-
        htcondor_docker_for_jobs_group.stdout.split(':')[3].split(',')
        | reject('match', 'condor-slot1_') | sort
        != ['condor-slot7_1', 'newcomer', 'veteran']

    - name: Take the right away
      ansible.builtin.import_role:
        name: htcondor_docker_for_jobs

    - name: Only the earlier member is left
      ansible.builtin.command: getent group docker
      register: htcondor_docker_for_jobs_group
      changed_when: false
      failed_when: htcondor_docker_for_jobs_group.stdout.split(':')[3] != 'veteran'

    - name: Remove the accounts
      ansible.builtin.user:
        name: "{{ item }}"
        state: absent
      loop: [condor-slot7_1, condor-probe8, newcomer, veteran]

    - name: Remove the group
      ansible.builtin.group:
        name: docker
        state: absent
