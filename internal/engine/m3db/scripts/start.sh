set -eu

# The id is made up once for each volume. A node with an empty volume under its old id would pass for one that has its data.
if [ ! -s "$data/holdfast-id" ]; then
  echo "$HOLDFAST_POD-$(cut -c 1-8 /proc/sys/kernel/random/uuid)" >"$data/holdfast-id.new"
  sync "$data/holdfast-id.new"
  mv "$data/holdfast-id.new" "$data/holdfast-id"
  sync "$data"
fi
read -r HOLDFAST_ID <"$data/holdfast-id"
export HOLDFAST_ID
rm -f "$run/served"

# Each line of the config is a dotted path and a value. They are sorted, so they nest in one pass.
awk '{
  depth = split(substr($1, 1, length($1) - 1), path, ".")
  for (shared = 1; shared < depth && path[shared] == last[shared]; shared++);
  indent = ""
  for (i = 1; i < depth; i++) { if (i >= shared) print indent path[i] ":"; indent = indent "  " }
  print indent path[depth] ":" substr($0, length($1) + 1)
  split("", last)
  for (i = 1; i < depth; i++) last[i] = path[i]
}' "$config" >"$run/m3dbnode.yml"

# The server ignores the last two arguments. It has no call that tells its id, but has one that tells its arguments.
exec m3dbnode -f "$run/m3dbnode.yml" "id=$HOLDFAST_ID" "host=$HOLDFAST_POD.$members.$HOLDFAST_NAMESPACE.svc"
