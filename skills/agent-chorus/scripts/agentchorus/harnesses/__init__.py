"""What each harness needs: its skill, its settings, its hook and its headless command."""
