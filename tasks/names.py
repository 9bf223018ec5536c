"""What this project's objects are called in Prefect."""

TAG = "onnx-parity"
ON_TEAMS_POOL = "team-pool"  # two more tags of deployments
SCALES_FROM_ZERO = "scales-from-zero"
FLEET_FLOW = "onnx-parity-fleet"
SHARD_FLOW = "onnx-parity-shard"  # it has a deployment for each pool, named after the pool
ON_DEMAND = "on-demand"
# Parents have a queue of their own, so that they cannot take the slots that their shards need.
PARENT_QUEUE = "parents"
SHARD_QUEUE = "default"
