"""The machine that dagship runs on: its processes, Pythons, ignore lists and Google login."""
