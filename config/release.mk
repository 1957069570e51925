# The latest release. `make release` rewrites this file.
VERSION := 0.1.0
REGISTRY := localhost:5000
RELEASED := 2027-01-04T00:00:00Z
