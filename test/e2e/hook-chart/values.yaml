version: "1"
# A Job with this image fails.
migration: app:1
