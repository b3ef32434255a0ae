"""The task that other options imply, when the user names none."""

FOR_WORLDS = "play"
FOR_CHECKS = "checks"
FOR_LABELS = "classify"
FOR_A_QUESTION = "qa"
