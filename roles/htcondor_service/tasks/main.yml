---
- name: Set the state of HTCondor's daemons
  htcondor_service:
    state: "{{ htcondor_service_state }}"
    drain_timeout: "{{ htcondor_service_drain_timeout }}"
    predicted: "{{ htcondor_configure_result.takes | default('nothing') }}"
