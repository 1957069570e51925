resources:
- valkey.yaml
- redis.yaml
- dragonfly.yaml
- switchover.yaml
