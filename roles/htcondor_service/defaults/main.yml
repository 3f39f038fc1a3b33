---
htcondor_service_state: started
htcondor_service_drain_timeout: 600
