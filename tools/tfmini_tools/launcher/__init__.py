"""What is behind `tfmini launch`: one script, run as every task of a cluster.

`job` says what a task runs, `policy` turns `events` into actions, and `supervisor` carries those
out. `local`, `slurm`, `ray_cluster` and `kubernetes` with `pod` are the backends, which run tasks.
Where each task has a launcher of its own, `peers` joins them. `gpus` assigns the cards.
`local_cluster` starts bare tasks with no script, for `tfmini cluster`, the demo and the playground.
"""
