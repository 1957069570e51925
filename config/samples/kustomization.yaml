resources:
- valkey.yaml
- redis.yaml
- switchover.yaml
