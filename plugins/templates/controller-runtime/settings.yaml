# What a Deployment would give the operator as environment variables.
env:
  SALUTATION: Hello
