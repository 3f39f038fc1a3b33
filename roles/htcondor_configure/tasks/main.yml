---
- name: Configure HTCondor
  htcondor_configure:
    files: "{{ htcondor_configure_files }}"
    signing_key: "{{ htcondor_configure_signing_key }}"
    token: "{{ htcondor_configure_token }}"
    user_token: "{{ htcondor_configure_user_token }}"
    takes: "{{ htcondor_configure_takes }}"
    set_aside: "{{ htcondor_configure_set_aside }}"
    discard: "{{ htcondor_configure_discard }}"
    records: "{{ htcondor_configure_records }}"
    check_only: "{{ htcondor_configure_check_only }}"
