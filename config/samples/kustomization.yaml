resources:
- valkey.yaml
- redis.yaml
- dragonfly.yaml
- shards.yaml
- switchover.yaml
