name: @project@
version: "1.0.0"
profile: @project@
