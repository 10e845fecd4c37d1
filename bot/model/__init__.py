"""The bot's frozen values: its config, commands, stacks, jobs, reports and the check's record."""
