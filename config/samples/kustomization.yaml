resources:
- valkey.yaml
- redis.yaml
