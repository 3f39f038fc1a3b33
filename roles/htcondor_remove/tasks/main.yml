---
- name: Remove the pool's files and accounts
  htcondor_remove:
    start_again: "{{ htcondor_remove_start_again }}"
