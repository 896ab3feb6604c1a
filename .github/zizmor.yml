rules:
  # The kit comes from the git URL that the caller names, and `$/` works only on github.com.
  self-repository:
    disable: true
