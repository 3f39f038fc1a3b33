---
htcondor_remove_start_again: false
