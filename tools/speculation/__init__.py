"""What speculation is tuned with. None of its prompts is among those that tools.bench reports on."""
